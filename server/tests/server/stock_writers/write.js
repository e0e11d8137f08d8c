// Adds numbers to a set on each master through ioredis, as mod.rs describes.

const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const Redis = require("ioredis");

const keys = ["{b}node", "{c}node", "{a}node"];
const nodes = process.env.PORTS.split(" ").map((port) => ({ host: "127.0.0.1", port: Number(port) }));
const password = process.env.SENTINEL_PASSWORD;
const client = password
  ? new Redis({ sentinels: nodes, sentinelPassword: password, password, name: "main" })
  : new Redis.Cluster(nodes);
// A server that restarts refuses connections for a while.
client.on("error", () => {});
let count = 0;
let request = null;
createInterface({ input: process.stdin })
  .on("line", (line) => (request = line))
  .on("close", () => process.exit(1));

// Repeats the next write until it is acknowledged.
async function write() {
  const watchdog = setTimeout(() => process.exit(1), 60_000);
  do await sleep(2);
  while ((await client.sadd(keys[count % keys.length], count).catch(() => null)) === null);
  count += 1;
  clearTimeout(watchdog);
}

(async () => {
  while (request !== "check") {
    await write();
    if (request === "more") {
      request = null;
      for (let index = 0; index < 12; index++) await write();
      console.log("written");
    }
  }
  const sizes = await Promise.all(keys.map((key) => client.scard(key)));
  console.log(`lost ${count - sizes.reduce((sum, size) => sum + size)}`);
})();
