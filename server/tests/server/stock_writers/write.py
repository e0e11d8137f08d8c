"""Adds numbers to a set on each master through redis-py, as mod.rs describes."""

import os
import select
import sys
import time

import redis
from redis.cluster import ClusterNode

KEYS = ["{b}python", "{c}python", "{a}python"]
addresses = [("127.0.0.1", int(port)) for port in os.environ["PORTS"].split()]
if password := os.environ.get("SENTINEL_PASSWORD"):
    sentinel = redis.Sentinel(addresses, sentinel_kwargs={"password": password})
    client = sentinel.master_for("main", password=password)
else:
    client = redis.RedisCluster(startup_nodes=[ClusterNode(*it) for it in addresses])
count = 0


def write():
    """Repeats the next write until it is acknowledged."""
    global count
    deadline = time.monotonic() + 60
    while True:
        time.sleep(0.002)
        try:
            client.sadd(KEYS[count % len(KEYS)], count)
            count += 1
            return
        except (redis.RedisError, redis.exceptions.RedisClusterException):
            if time.monotonic() > deadline:
                raise


while True:
    while not select.select([sys.stdin], [], [], 0)[0]:
        write()
    if sys.stdin.readline() != "more\n":
        break
    for _ in range(12):
        write()
    print("written", flush=True)
kept = {int(member) for key in KEYS for member in client.smembers(key)}
print("lost", len(set(range(count)) - kept), flush=True)
