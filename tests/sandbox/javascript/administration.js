// Drives the unmodified JavaScript SDK's administration client against an empty namespace.
import assert from "node:assert/strict";
import { ServiceBusAdministrationClient, ServiceBusClient } from "@azure/service-bus";
import { namespace, report } from "./harness.js";

const admin = new ServiceBusAdministrationClient(namespace.admin_connection_string);
const client = new ServiceBusClient(namespace.connection_string);

async function names(pages) {
  const found = [];
  for await (const page of pages)
    found.push(page.map((each) => each.name ?? each.subscriptionName));
  return found;
}

await report({
  async queues() {
    const created = await admin.createQueue("orders", {
      lockDuration: "PT30S",
      requiresSession: true,
    });
    assert.deepEqual([created.lockDuration, created.requiresSession], ["PT30S", true]);
    await assert.rejects(admin.createQueue("orders"), { statusCode: 409 });
    await admin.updateQueue({ ...created, maxDeliveryCount: 3 });
    assert.equal((await admin.getQueue("orders")).maxDeliveryCount, 3);
    await admin.deleteQueue("orders");
    assert.equal(await admin.queueExists("orders"), false);
  },

  async counts() {
    await admin.createQueue("counted");
    await client.createSender("counted").sendMessages([{ body: 1 }, { body: 2 }]);
    const counts = await admin.getQueueRuntimeProperties("counted");
    assert.deepEqual([counts.activeMessageCount, counts.deadLetterMessageCount], [2, 0]);
  },

  async rules() {
    await admin.createTopic("events");
    await admin.createSubscription("events", "eu", {
      defaultRuleOptions: { name: "eu", filter: { applicationProperties: { region: "eu" } } },
    });
    await admin.createRule(
      "events",
      "eu",
      "large",
      { sqlExpression: "total > 100" },
      { sqlExpression: "SET large = 1" },
    );
    assert.deepEqual(await names(admin.listRules("events", "eu").byPage()), [["eu", "large"]]);
    const all = [{ region: "eu" }, { region: "us" }, { total: 500 }];
    await client
      .createSender("events")
      .sendMessages(all.map((applicationProperties) => ({ body: 1, applicationProperties })));
    assert.equal(
      (await admin.getSubscriptionRuntimeProperties("events", "eu")).activeMessageCount,
      2,
    );
  },

  async paging() {
    await admin.createTopic("paged");
    for (const name of "abc") await admin.createSubscription("paged", name);
    const pages = await names(admin.listSubscriptions("paged").byPage({ maxPageSize: 2 }));
    assert.deepEqual(pages, [["a", "b"], ["c"]]);
  },

  async namespace() {
    assert.equal((await admin.getNamespaceProperties()).messagingSku, "Premium");
  },
});
await client.close();
