// Receivers that Go cannot implement. Usage: node server.mjs MODE, with the PEM in CERT and KEY. Prints the port.
import http2 from "node:http2";
import https from "node:https";

const tls = { cert: process.env.CERT, key: process.env.KEY };
const respond = (request, response, text) => request.resume().on("end", () => response.end(text));
const servers = {
  // Requests a client certificate by renegotiating before every response, as IIS and Azure App Service do.
  renegotiate: () =>
    https.createServer({ ...tls, maxVersion: "TLSv1.2" }, (request, response) =>
      request.resume().on("end", () =>
        request.socket.renegotiate({ requestCert: true, rejectUnauthorized: false }, () =>
          response.end(`certificate=${request.socket.getPeerCertificate().raw !== undefined}`),
        ),
      ),
    ),
  h2: () => http2.createSecureServer(tls, (request, response) => respond(request, response, request.httpVersion)),
  h2c: () => http2.createServer((request, response) => respond(request, response, request.httpVersion)),
};
const server = servers[process.argv[2]]().listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.resume().on("end", () => process.exit());
