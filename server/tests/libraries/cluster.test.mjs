// ioredis's cluster client, alone and under BullMQ.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { Queue, Worker } from "bullmq";
import Redis from "ioredis";

const seed = { host: "127.0.0.1", port: Number(process.env.RONDO_PORT) };
const patience = { timeout: 60_000 };

async function connect(context) {
  const client = new Redis.Cluster([seed], { slotsRefreshTimeout: 30_000 });
  context.after(() => client.disconnect());
  await once(client, "ready");
  return client;
}

test("commands and transactions find their masters", patience, async (context) => {
  const client = await connect(context);
  const counts = await Promise.all([...Array(60).keys()].map((key) => client.incr(`key:${key}`)));
  assert.deepEqual(counts, Array(60).fill(1));
  const sizes = await Promise.all(client.nodes("master").map((node) => node.dbsize()));
  assert.equal(sizes.filter((size) => size > 0).length, 3);
  const replies = await client.multi().set("{a}x", 1).incr("{a}x").exec();
  assert.deepEqual(replies, [[null, "OK"], [null, 2]]);
  await assert.rejects(client.mget("a", "b"), /CROSSSLOT/);
});

test("a message from each master reaches a subscriber", patience, async (context) => {
  const [listener, client] = [await connect(context), await connect(context)];
  await listener.subscribe("news");
  for (const node of client.nodes("master")) {
    const message = once(listener, "message");
    await node.publish("news", "hello");
    assert.deepEqual(await message, ["news", "hello"]);
  }
});

test("a queue with a hash tag runs its job", patience, async (context) => {
  const connection = await connect(context);
  const queue = new Queue("{jobs}", { connection });
  const worker = new Worker("{jobs}", async (job) => job.data * 2, { connection });
  const completed = once(worker, "completed");
  await queue.add("double", 21);
  assert.equal((await completed)[1], 42);
  await Promise.all([worker.close(), queue.close()]);
});
