"""The manual's function for redis-py."""

import os
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis

MANUAL = Path(os.environ["RONDO_DOCS"], "leases.md").read_text()
RECIPE: dict = {}
exec(MANUAL.split("```python\n")[1].split("```")[0], RECIPE)
LONG_MS = 600_000


class Recipe(unittest.TestCase):
    def connect(self, **options):
        client = redis.Redis(host="127.0.0.1", port=int(os.environ["RONDO_PORT"]), **options)
        self.addCleanup(client.close)
        client.flushall()
        return client

    def ask_together(self, client, build):
        """Returns each caller's value or exception."""
        ask = RECIPE["get_or_fill"]
        with ThreadPoolExecutor(10) as pool:
            calls = [pool.submit(ask, client, "page", build, lease_ms=LONG_MS) for _ in range(10)]
        return [call.exception() or call.result() for call in calls]

    def test_one_build_serves_all_and_a_failed_one_is_taken_over(self):
        for options, page in [({"protocol": 2}, b"html"), ({"decode_responses": True}, "html")]:
            client, failure, builds = self.connect(**options), OSError("the database is down"), []

            def build():
                builds.append(None)
                time.sleep(0.02)
                if len(builds) == 1:
                    raise failure
                return page

            self.assertCountEqual(self.ask_together(client, build), [failure] + 9 * [page])
            self.assertEqual(len(builds), 2)
            self.assertGreater(client.ttl("page"), 0)

    def test_a_fill_survives_its_connection_but_not_a_delete(self):
        client = self.connect()
        disturbances = [(lambda: client.delete("page"), None), (client.connection_pool.disconnect, b"html")]
        for disturb, stored in disturbances:

            def build():
                disturb()
                return b"html"

            self.assertEqual(RECIPE["get_or_fill"](client, "page", build, lease_ms=LONG_MS), b"html")
            self.assertEqual(client.get("page"), stored)


if __name__ == "__main__":
    unittest.main()
