// Verifies with each ecosystem's own library, by the calls that the table in
// docs/receivers.md names.
import assert from "node:assert";
import crypto from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const { WEBHOOK_SCHEME: scheme, WEBHOOK_SECRET: secret, PORT: port } = process.env;

// Each throws unless the request is genuine, and returns the delivery id.
const verifiers = {
  async standard(body, headers) {
    const { Webhook } = await import("standardwebhooks");
    new Webhook(secret).verify(body, headers);
    return headers["webhook-id"];
  },
  async stripe(body, headers) {
    const { default: Stripe } = await import("stripe");
    Stripe.webhooks.constructEvent(body, headers["stripe-signature"], secret);
    return headers["x-webhook-delivery"];
  },
  async github(body, headers) {
    const { verify } = await import("@octokit/webhooks-methods");
    assert(await verify(secret, body, headers["x-hub-signature-256"]));
    return headers["x-github-delivery"];
  },
  async "standard-ed25519"(body, headers) {
    const x = Buffer.from(secret.slice("whpk_".length), "base64").toString("base64url");
    const publicKey = crypto.createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
    const { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": list } = headers;
    const message = Buffer.from(`${id}.${timestamp}.${body}`);
    const signatures = list.split(" ").filter((s) => s.startsWith("v1a,")).map((s) => Buffer.from(s.slice(4), "base64"));
    assert(Math.abs(Date.now() / 1000 - timestamp) <= 300);
    assert(signatures.some((signature) => crypto.verify(null, message, publicKey, signature)));
    return id;
  },
};

// Load the library now, so that the first delivery does not wait for it.
await verifiers[scheme]("", {}).catch(() => {});

const seen = new Set();
createServer(async (req, res) => {
  try {
    const body = await text(req);
    const id = await verifiers[scheme](body, req.headers);
    if (!seen.has(id)) console.log("received", JSON.parse(body).type);
    seen.add(id);
    res.writeHead(204).end();
  } catch (error) {
    console.error("refused:", error.message);
    res.writeHead(401).end();
  }
}).listen(port, "127.0.0.1");
