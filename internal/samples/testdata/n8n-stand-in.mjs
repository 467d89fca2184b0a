// Stands in for the workflow in docs/receivers.md: a Webhook node with Raw Body
// on, the Code node in n8n.js, and the nodes that answer and drop repeats.
import crypto from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const AsyncFunction = (async () => {}).constructor;
const codeNode = new AsyncFunction("$input", "$env", "require", "process", readFileSync("n8n.js", "utf8"));
const seen = new Set();

function allowed(module) {
  if (module !== "crypto") throw new Error(`module ${module} is not allowed`);
  return crypto;
}

createServer(async (req, res) => {
  const items = [{ json: { headers: req.headers }, binary: { data: { data: (await buffer(req)).toString("base64") } } }];
  const helpers = { getBinaryDataBuffer: async (i, name) => Buffer.from(items[i].binary[name].data, "base64") };
  const [{ json }] = await codeNode.call({ helpers }, { first: () => items[0] }, process.env, allowed, undefined);
  if (json.status === 204 && !seen.has(json.deliveryId)) {
    console.log("received", json.event.type);
    seen.add(json.deliveryId);
  }
  res.writeHead(json.status).end();
}).listen(process.env.PORT, "127.0.0.1");
