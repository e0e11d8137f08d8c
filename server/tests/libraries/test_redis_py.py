"""redis-py's locks, pipelines, subscriptions and Bloom filters."""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor

import redis

PATIENCE_S = 30


class RedisPy(unittest.TestCase):
    def setUp(self):
        self.client = redis.Redis(host="127.0.0.1", port=int(os.environ["RONDO_PORT"]))
        self.addCleanup(self.client.close)
        self.client.flushall()

    def repeat_on_four_threads(self, action):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: action(), range(40)))

    def test_a_lock_keeps_others_out(self):
        def add_one():
            with self.client.lock("lock", timeout=600, blocking_timeout=PATIENCE_S):
                self.client.set("count", int(self.client.get("count") or 0) + 1)

        self.repeat_on_four_threads(add_one)
        self.assertEqual(self.client.get("count"), b"40")

    def test_only_its_owner_extends_or_releases_a_lock(self):
        lock = self.client.lock("lock", timeout=600)
        self.assertTrue(lock.acquire())
        self.assertFalse(self.client.lock("lock").acquire(blocking=False))
        lock.extend(6000)
        self.assertGreater(self.client.ttl("lock"), 6000)
        self.client.set("lock", "another owner")
        self.assertRaises(redis.exceptions.LockNotOwnedError, lock.release)

    def test_a_pipeline_answers_in_order(self):
        for is_transaction in (True, False):
            pipeline = self.client.pipeline(transaction=is_transaction)
            pipeline.mset({"a": 1, "b": 2}).rename("a", "c").lpop("b").mget("a", "b", "c")
            stored, renamed, error, values = pipeline.execute(raise_on_error=False)
            self.assertEqual((stored, renamed, values), (True, True, [None, b"2", b"1"]))
            self.assertIn("WRONGTYPE", str(error))

    def test_watched_transfers_lose_nothing(self):
        def transfer(pipeline):
            source, target = map(int, pipeline.mget("source", "target"))
            pipeline.multi()
            pipeline.set("source", source - 1).set("target", target + 1)

        self.client.mset({"source": 100, "target": 0})
        self.repeat_on_four_threads(lambda: self.client.transaction(transfer, "source", "target"))
        self.assertEqual(self.client.mget("source", "target"), [b"60", b"40"])

    def test_messages_arrive_in_order(self):
        with self.client.pubsub() as subscriber:
            subscriber.subscribe("news")
            subscriber.psubscribe("sport.*")
            for kind in ("subscribe", "psubscribe"):
                self.assertEqual(subscriber.get_message(timeout=PATIENCE_S)["type"], kind)
            sent = [(channel, b"%d" % n) for n in range(10) for channel in (b"news", b"sport.ski")]
            for channel, text in sent:
                self.assertEqual(self.client.publish(channel, text), 1)
            heard = [subscriber.get_message(timeout=PATIENCE_S) for _ in sent]
            self.assertEqual([(message["channel"], message["data"]) for message in heard], sent)

    def test_a_bloom_filter_remembers(self):
        bloom = self.client.bf()
        self.assertTrue(bloom.create("seen", 0.0001, 1000))
        self.assertEqual(bloom.madd("seen", "a", "b", "a"), [1, 1, 0])
        self.assertEqual(bloom.mexists("seen", "a", "z"), [1, 0])
        self.assertEqual(bloom.card("seen"), 2)


if __name__ == "__main__":
    unittest.main()
