"""redis-py's cluster client, on three masters."""

import os
import unittest

from redis import RedisCluster

PATIENCE_S = 30
KEYS = [f"key:{number}" for number in range(60)]


class RedisPyCluster(unittest.TestCase):
    def connect(self, **options):
        client = RedisCluster(host="127.0.0.1", port=int(os.environ["RONDO_PORT"]), **options)
        self.addCleanup(client.close)
        return client

    def setUp(self):
        self.client = self.connect()
        self.client.flushall()

    def test_a_pipeline_reaches_every_master_in_both_protocols(self):
        for count, client in enumerate([self.client, self.connect(protocol=3)], 1):
            pipeline = client.pipeline()
            for key in KEYS:
                pipeline.incr(key)
            self.assertEqual(pipeline.execute(), [count] * len(KEYS))
        self.assertEqual(len(self.client.get_primaries()), 3)
        self.assertEqual(sorted(self.client.scan_iter()), sorted(key.encode() for key in KEYS))
        self.assertEqual(self.client.mget_nonatomic(KEYS), [b"2"] * len(KEYS))

    def test_transactions_and_scripts_keep_to_a_tag(self):
        transaction = self.client.pipeline(transaction=True)
        self.assertEqual(transaction.set("{a}x", 1).incr("{a}x").incr("{a}y").execute()[1:], [2, 1])
        add = self.client.register_script("return redis.call('incrby', KEYS[1], ARGV[1])")
        self.assertEqual([add(keys=[key], args=[2]) for key in KEYS], [2] * len(KEYS))

    def test_it_follows_a_slot_that_moves(self):
        source, target = (self.client.get_node_from_key(key) for key in "ca")
        slot = self.client.keyslot("c")
        self.client.set("c", 1)
        admin = self.connect()
        ids = [admin.cluster_myid(node) for node in (source, target)]
        admin.cluster_setslot(target, ids[0], slot, "IMPORTING")
        admin.cluster_setslot(source, ids[1], slot, "MIGRATING")
        admin.get_redis_connection(source).migrate(target.host, target.port, ["c"], 0, 30_000)
        self.assertEqual(self.client.incr("c"), 2)
        for node in (target, source):
            admin.cluster_setslot(node, ids[1], slot, "NODE")
        self.assertEqual(self.client.incr("c"), 3)

    def test_a_shard_channel(self):
        with self.client.pubsub() as listener:
            listener.ssubscribe("news")
            node = self.client.get_node_from_key("news")

            def receive():
                return listener.get_sharded_message(timeout=PATIENCE_S, target_node=node)

            self.assertEqual(receive()["type"], "ssubscribe")
            self.assertEqual(self.client.spublish("news", "hello"), 1)
            self.assertEqual(receive()["data"], b"hello")


if __name__ == "__main__":
    unittest.main()
