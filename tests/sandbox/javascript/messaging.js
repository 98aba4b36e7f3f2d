// Drives the unmodified JavaScript SDK against the entities that test_javascript.py creates.
import assert from "node:assert/strict";
import { ServiceBusClient } from "@azure/service-bus";
import { namespace, report } from "./harness.js";

const client = new ServiceBusClient(namespace.connection_string, {
  retryOptions: { maxRetries: 0 },
});
const bodies = (messages) => messages.map((message) => message.body);
const send = (entity, ...all) => client.createSender(entity).sendMessages(all);

async function take(receiver, count) {
  const taken = [];
  while (taken.length < count) {
    taken.push(...(await receiver.receiveMessages(count - taken.length)));
  }
  return taken;
}

await report({
  async settlements() {
    await send("settlements", ...[1, 2, 3, 4].map((body) => ({ body })));
    const receiver = client.createReceiver("settlements");
    const [completed, abandoned, deferred, dead] = await take(receiver, 4);
    assert.ok((await receiver.renewMessageLock(completed)) > new Date());
    await receiver.completeMessage(completed);
    await receiver.abandonMessage(abandoned, { tries: 1 });
    await receiver.deferMessage(deferred);
    await receiver.deadLetterMessage(dead, {
      deadLetterReason: "Timeout",
      deadLetterErrorDescription: "after 30 s",
    });
    const [again] = await take(receiver, 1);
    assert.deepEqual(
      [again.body, again.deliveryCount, again.applicationProperties.tries],
      [2, 1, 1],
    );
    const [fetched] = await receiver.receiveDeferredMessages(deferred.sequenceNumber);
    await receiver.completeMessage(fetched);
    const [buried] = await take(
      client.createReceiver("settlements", { subQueueType: "deadLetter" }),
      1,
    );
    assert.deepEqual([buried.body, buried.deadLetterReason], [4, "Timeout"]);
    assert.deepEqual(bodies(await receiver.peekMessages(10)), [2]);
  },

  async drain() {
    const receiver = client.createReceiver("drain", { receiveMode: "receiveAndDelete" });
    assert.deepEqual(await receiver.receiveMessages(10, { maxWaitTimeInMs: 200 }), []);
    await send("drain", { body: "late" }, { body: "later" });
    assert.deepEqual(bodies(await take(receiver, 1)), ["late"]);
    assert.deepEqual(bodies(await receiver.peekMessages(10)), ["later"]);
  },

  async stream() {
    const count = 2500; // more than the 2,048 transfers that rhea's session has room for
    await send("stream", ...Array.from({ length: count }, (_, body) => ({ body })));
    const receiver = client.createReceiver("stream", { maxAutoLockRenewalDurationInMs: 0 });
    const seen = new Set();
    await new Promise((resolve, reject) => {
      const processMessage = async (message) => {
        await receiver.completeMessage(message);
        if (seen.add(message.body).size === count) resolve();
      };
      const processError = async ({ error }) => reject(error);
      receiver.subscribe(
        { processMessage, processError },
        { maxConcurrentCalls: 200, autoCompleteMessages: false },
      );
    });
    assert.deepEqual(await receiver.peekMessages(1), []);
  },

  async large() {
    const body = Buffer.alloc(900_000, "0123456789");
    await client.createSender("large").sendMessages({ body });
    assert.ok(body.equals((await take(client.createReceiver("large"), 1))[0].body));
  },

  async schedule() {
    const sender = client.createSender("schedule");
    const later = new Date(Date.now() + 3_600_000);
    const [first] = await sender.scheduleMessages([{ body: "cancelled" }, { body: "kept" }], later);
    await sender.cancelScheduledMessages(first);
    const left = await client.createReceiver("schedule").peekMessages(10);
    assert.deepEqual(
      left.map((message) => [message.body, message.state]),
      [["kept", "scheduled"]],
    );
  },

  async tls() {
    const { host, key_name: keyName, key, tls_port: port } = namespace;
    const secure = new ServiceBusClient(
      `Endpoint=sb://${host};SharedAccessKeyName=${keyName};SharedAccessKey=${key}`,
      { customEndpointAddress: `sb://127.0.0.1:${port}`, retryOptions: { maxRetries: 0 } },
    );
    try {
      await secure.createSender("tls").sendMessages({ body: "secret" });
      assert.deepEqual(bodies(await take(secure.createReceiver("tls"), 1)), ["secret"]);
    } finally {
      await secure.close();
    }
  },

  async sessions() {
    await send("sessions", ...["a1", "b1", "a2"].map((body) => ({ body, sessionId: body[0] })));
    const named = await client.acceptSession("sessions", "a");
    assert.deepEqual(bodies(await take(named, 2)), ["a1", "a2"]);
    await named.setSessionState({ step: 2 });
    assert.deepEqual(await named.getSessionState(), { step: 2 });
    assert.ok((await named.renewSessionLock()) > new Date());
    assert.equal((await client.acceptNextSession("sessions")).sessionId, "b");
    await assert.rejects(client.acceptSession("sessions", "a"), { code: "SessionCannotBeLocked" });
  },

  async topic() {
    await send(
      "events",
      ...[5, 500].map((total) => ({ body: total, applicationProperties: { total } })),
    );
    assert.deepEqual(bodies(await take(client.createReceiver("events", "large"), 1)), [500]);
  },

  async refusals() {
    await assert.rejects(send("nowhere", { body: 1 }), { code: "MessagingEntityNotFound" });
    await assert.rejects(send("disabled", { body: 1 }), { code: "MessagingEntityDisabled" });
    await assert.rejects(send("full", { body: 1 }), { code: "QuotaExceeded" });
  },
});
await client.close();
