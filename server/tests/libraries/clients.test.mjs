// Each client's handshake, a transaction and a subscription.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import Redis from "ioredis";
import { createClient } from "redis";

const address = { host: "127.0.0.1", port: Number(process.env.RONDO_PORT) };
const patience = { timeout: 60_000 };

test("node-redis", patience, async (context) => {
  const client = await createClient({ socket: address }).connect();
  const subscriber = await client.duplicate().connect();
  context.after(() => [client, subscriber].forEach((each) => each.destroy()));

  const replies = await client.multi().set("a", "1").incr("a").hSet("h", { f: "v" }).exec();
  assert.deepEqual(replies, ["OK", 2, 1]);
  assert.deepEqual({ ...(await client.hGetAll("h")) }, { f: "v" });

  let hear;
  const heard = new Promise((resolve) => (hear = resolve));
  await subscriber.subscribe("news", hear);
  assert.equal(await client.publish("news", "hello"), 1);
  assert.equal(await heard, "hello");
});

test("ioredis", patience, async (context) => {
  const [client, subscriber] = [new Redis(address), new Redis(address)];
  context.after(() => [client, subscriber].forEach((each) => each.disconnect()));

  const replies = await client.multi().set("b", "1").incr("b").exec();
  assert.deepEqual(replies, [[null, "OK"], [null, 2]]);
  client.defineCommand("twice", { numberOfKeys: 1, lua: "return 2 * redis.call('get', KEYS[1])" });
  assert.equal(await client.twice("b"), 4);

  await subscriber.subscribe("weather");
  const heard = once(subscriber, "message");
  assert.equal(await client.publish("weather", "rain"), 1);
  assert.deepEqual(await heard, ["weather", "rain"]);
});
