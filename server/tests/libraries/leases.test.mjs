// The manual's function for ioredis.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import Redis from "ioredis";

const manual = readFileSync(`${process.env.RONDO_DOCS}/leases.md`, "utf8");
const recipe = manual.split("```js\n")[1].split("```")[0];
const { getOrFill } = await import(`data:text/javascript,${encodeURIComponent(recipe)}`);

test("one build serves all, and a failed one is taken over", { timeout: 60_000 }, async (context) => {
  const address = { host: "127.0.0.1", port: Number(process.env.RONDO_PORT) };
  const clients = [new Redis(address), new Redis(address)];
  context.after(() => clients.forEach((each) => each.disconnect()));

  let buildCount = 0;
  async function build() {
    // A caller that blocked on either connection would hold these up until the test fails.
    await Promise.all(clients.map((each) => each.ping()));
    if (++buildCount === 1) throw new Error("down");
    return "html";
  }
  const ask = (_, number) =>
    getOrFill(clients[number % 2], "page", build, { leaseMs: 600_000 }).catch((error) => error.message);
  const pages = await Promise.all(Array.from({ length: 20 }, ask));

  assert.deepEqual(pages.sort(), ["down", ...Array(19).fill("html")]);
  assert.equal(buildCount, 2);
  assert.ok((await clients[0].ttl("page")) > 0);
  assert.match(await clients[0].info("stats"), /\nlease_waits:0\r/);
});
