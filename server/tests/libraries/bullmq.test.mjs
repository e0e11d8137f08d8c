// BullMQ computes key names inside its scripts, so they touch keys that they do not declare.

import assert from "node:assert/strict";
import { test } from "node:test";

import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";

const connection = { host: "127.0.0.1", port: Number(process.env.RONDO_PORT) };
const patience = { timeout: 60_000 };

/** Opens a queue with its events and two workers, until the test ends. */
async function open(context, name, processor) {
  const queue = new Queue(name, { connection });
  const events = new QueueEvents(name, { connection, lastEventId: "0" });
  const workers = [1, 2].map(() => new Worker(name, processor, { connection }));
  const parts = [...workers, events, queue];
  context.after(() => Promise.all(parts.map((part) => part.close())));
  await Promise.all(parts.map((part) => part.waitUntilReady()));
  return { queue, result: (job) => job.waitUntilFinished(events) };
}

test("each job runs once", patience, async (context) => {
  const seen = [];
  const { queue, result } = await open(context, "plain", async (job) => {
    seen.push(job.data);
    return job.data * 2;
  });
  const numbers = [...Array(50).keys()].map((index) => index + 1);
  const jobs = await queue.addBulk(
    numbers.map((data) => ({ name: "double", data, opts: { priority: data % 3 } })),
  );
  assert.deepEqual(await Promise.all(jobs.map(result)), numbers.map((number) => number * 2));
  assert.deepEqual(seen.sort((left, right) => left - right), numbers);
  assert.equal(await queue.getCompletedCount(), numbers.length);
});

test("a delayed job waits for its time, or to be promoted", patience, async (context) => {
  const { queue, result } = await open(context, "delays", async () => Date.now());
  const distant = await queue.add("distant", {}, { delay: 3_600_000 });
  const near = await queue.add("near", {}, { delay: 200 });
  assert.ok((await result(near)) >= near.timestamp + 200);
  assert.equal(await distant.getState(), "delayed");
  await distant.promote();
  await result(distant);
  assert.equal(await distant.getState(), "completed");
});

test("a failing job is retried as often as it may be", patience, async (context) => {
  const { queue, result } = await open(context, "retries", async (job) => {
    if (job.attemptsMade < 2) throw new Error("not yet");
    return job.attemptsMade;
  });
  const backoff = { type: "exponential", delay: 20 };
  assert.equal(await result(await queue.add("lucky", {}, { attempts: 3, backoff })), 2);
  await assert.rejects(result(await queue.add("doomed", {}, { attempts: 2, backoff })), /not yet/);
  assert.equal(await queue.getFailedCount(), 1);
});

test("a parent runs after its children in another queue", patience, async (context) => {
  const sum = async (job) =>
    Object.values(await job.getChildrenValues()).reduce((total, part) => total + part, job.data.own);
  const { result } = await open(context, "totals", sum);
  await open(context, "parts", sum);
  const producer = new FlowProducer({ connection });
  context.after(() => producer.close());
  const part = (own, children) => ({ name: "part", queueName: "parts", data: { own }, children });
  const children = [part(1), part(20, [part(300), part(4000)])];
  const flow = await producer.add({ ...part(50_000, children), queueName: "totals" });
  assert.equal(await result(flow.job), 54_321);
});
