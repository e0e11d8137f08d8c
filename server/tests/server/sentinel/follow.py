"""Writes through redis-py's Sentinel client, and prints the ports of the first two masters."""

import os
import time

import redis
from redis.sentinel import Sentinel

password = os.environ["PASSWORD"]
sentinel = Sentinel(
    [("127.0.0.1", int(os.environ["SENTINEL_PORT"]))], sentinel_kwargs={"password": password}
)
master = sentinel.master_for("main", password=password)
ports: list[int] = []
deadline = time.monotonic() + 60
while len(ports) < 2:
    assert time.monotonic() < deadline
    try:
        port = master.pipeline().incr("python").info("server").execute()[1]["tcp_port"]
        if port not in ports:
            ports.append(port)
            print(port, flush=True)
    except redis.ConnectionError:
        pass
    time.sleep(0.05)
