// Writes through ioredis's Sentinel client, and prints the ports of the first two masters.

const Redis = require("ioredis");

const master = new Redis({
  sentinels: [{ host: "127.0.0.1", port: Number(process.env.SENTINEL_PORT) }],
  sentinelPassword: process.env.PASSWORD,
  password: process.env.PASSWORD,
  name: "main",
  failoverDetector: true,
  maxRetriesPerRequest: null,
});
// The old master refuses connections until the Sentinel names the new one.
master.on("error", () => {});
setTimeout(() => process.exit(1), 60_000);

(async () => {
  const ports = new Set();
  while (ports.size < 2) {
    const [, [, info]] = await master.multi().incr("node").info("server").exec();
    const port = info.match(/tcp_port:(\d+)/)[1];
    if (!ports.has(port)) console.log(port);
    ports.add(port);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  process.exit(0);
})();
