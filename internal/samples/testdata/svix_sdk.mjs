// Calls every operation of the open-source Svix server through the svix package.
// Usage: node svix_sdk.mjs SERVER_URL TOKEN
import assert from "node:assert/strict";
import { on, once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { Svix, Webhook, messageInRaw } from "svix";

const [serverUrl, token] = process.argv.slice(2);
const svix = new Svix(token, { serverUrl });
const receiver = createServer().listen(0, "127.0.0.1");
const requests = on(receiver, "request");
await once(receiver, "listening");
const url = `http://127.0.0.1:${receiver.address().port}/hook`;

async function receiveRequest() {
  const [request, response] = (await requests.next()).value;
  const body = await text(request);
  response.end("reply");
  return { headers: request.headers, body };
}

async function waitUntil(condition) {
  while (!(await condition())) await setTimeout(20);
}

const listIds = (page) => page.data.map((item) => item.id);

await svix.health.get();

const schemas = { 1: { type: "object", examples: [{ total: 5 }] } };
await svix.eventType.create({ name: "invoice.paid", description: "Paid", schemas });
assert.deepEqual((await svix.eventType.get("invoice.paid")).schemas, schemas);
await svix.eventType.upsert("invoice.voided", { description: "Voided" });
assert.equal((await svix.eventType.patch("invoice.voided", { deprecated: true })).deprecated, true);
await svix.eventType.delete("invoice.voided", { expunge: true });
assert.deepEqual((await svix.eventType.list({ includeArchived: true })).data.map((type) => type.name), ["invoice.paid"]);

const app = await svix.application.create({ name: "Acme", uid: "acme" }, { idempotencyKey: "first" });
assert.deepEqual(await svix.application.create({ name: "Acme", uid: "acme" }, { idempotencyKey: "first" }), app);
await assert.rejects(svix.application.create({ name: "Acme", uid: "acme" }), { code: 409 });
await svix.application.upsert("globex", { name: "Globex", uid: "globex" });
await svix.application.patch("globex", { uid: "renamed" });
await svix.application.delete("renamed");
assert.deepEqual(listIds(await svix.application.list()), [app.id]);
assert.deepEqual(await svix.application.get("acme"), app);

const endpoint = await svix.endpoint.create("acme", { url, uid: "billing", metadata: { team: "finance" } });
assert.deepEqual(await svix.endpoint.get(app.id, "billing"), endpoint);
assert.deepEqual((await svix.endpoint.patch("acme", "billing", { eventTypes: ["invoice.paid"] })).metadata, { team: "finance" });
await svix.endpoint.upsert("acme", "spare", { url, uid: "spare", disabled: true });
await svix.endpoint.delete("acme", "spare");
assert.deepEqual(listIds(await svix.endpoint.list("acme")), [endpoint.id]);
await svix.endpoint.setHeaders("acme", "billing", { headers: { "X-First": "1" } });
await svix.endpoint.patchHeaders("acme", "billing", { headers: { "X-Second": "2" } });
assert.deepEqual((await svix.endpoint.getHeaders("acme", "billing")).headers, { "X-First": "1", "X-Second": "2" });
const key = `whsec_${Buffer.alloc(24, "k").toString("base64")}`;
await svix.endpoint.rotateSecret("acme", "billing", { key });
assert.equal((await svix.endpoint.getSecret("acme", "billing")).key, key);

const payload = { total: 5, name: "Zoë" };
const message = await svix.message.create("acme", { eventType: "invoice.paid", payload }, { idempotencyKey: "one" });
assert.deepEqual(await svix.message.create("acme", { eventType: "invoice.paid", payload }, { idempotencyKey: "one" }), message);
const { headers, body } = await receiveRequest();
new Webhook(key).verify(body, headers);
assert.deepEqual([JSON.parse(body), headers["svix-id"], headers["x-second"]], [payload, message.id, "2"]);
assert.deepEqual((await svix.message.get("acme", message.id, { withContent: true })).payload, payload);
assert.deepEqual(listIds(await svix.message.list("acme", { after: new Date(Date.now() - 600_000) })), [message.id]);

await waitUntil(async () => (await svix.endpoint.getStats("acme", "billing")).success === 1);
const [attempt] = (await svix.messageAttempt.listByMsg("acme", message.id, { withContent: true })).data;
assert.deepEqual([attempt.response, attempt.responseStatusCode, attempt.endpointId], ["reply", 200, endpoint.id]);
assert.deepEqual(await svix.messageAttempt.get("acme", message.id, attempt.id), attempt);
assert.deepEqual(listIds(await svix.messageAttempt.listByEndpoint("acme", "billing", { statusCodeClass: 200 })), [attempt.id]);
assert.deepEqual(listIds(await svix.messageAttempt.listAttemptedMessages("acme", "billing")), [message.id]);
assert.deepEqual(listIds(await svix.messageAttempt.listAttemptedDestinations("acme", message.id)), [endpoint.id]);
await svix.messageAttempt.expungeContent("acme", message.id, attempt.id);
await svix.messageAttempt.resend("acme", message.id, "billing");
assert.equal((await receiveRequest()).headers["svix-id"], message.id);
assert.equal((await svix.endpoint.recover("acme", "billing", { since: new Date(Date.now() - 600_000) })).status, "running");

await svix.endpoint.sendExample("acme", "billing", { eventType: "invoice.paid" });
assert.deepEqual(JSON.parse((await receiveRequest()).body), { total: 5 });
const raw = await svix.message.create("acme", messageInRaw("invoice.paid", "[1, 2]"));
assert.equal((await receiveRequest()).body, "[1, 2]");
await svix.message.expungeContent("acme", raw.id);
assert.deepEqual((await svix.message.bulkExpungeContent("acme", { ids: [message.id] })).results, { [message.id]: "expunged" });

const customer = new Svix((await svix.authentication.appPortalAccess("acme", {})).token, { serverUrl });
assert.deepEqual(listIds(await customer.endpoint.list("acme")), [endpoint.id]);
await customer.authentication.logout();
await assert.rejects(customer.endpoint.list("acme"), { code: 401 });

receiver.close().closeAllConnections();
