"""A real cluster of three brokers, each of which is also a controller."""

import asyncio
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.local import LocalKafka, free_port
from vetoline.streams.kafka.topics import admin_client

from .commands import wait_until


class ThreeBrokers:
    def __init__(self, folder, settings=()):
        ports = set()
        while len(ports) < 6:
            ports.add(free_port())
        ports = {number: (ports.pop(), ports.pop()) for number in (1, 2, 3)}
        voters = ",".join(f"{number}@127.0.0.1:{own[1]}" for number, own in ports.items())
        self.brokers = {}
        for number, (port, controller) in ports.items():
            own = {
                "node.id": number,
                "controller.quorum.voters": voters,
                "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
                "offsets.topic.replication.factor": 3,
                "offsets.topic.num.partitions": 3,
            }
            self.brokers[number] = LocalKafka(folder / str(number), port, own | dict(settings))
            # All that formatting needs to write, without starting Java once more.
            (data := folder / str(number) / "data").mkdir(parents=True)
            identity = f"version=1\ncluster.id=dGhyZWUtYnJva2Vycy0wMQ\nnode.id={number}\n"
            (data / "meta.properties").write_text(identity)
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def __enter__(self):
        try:
            with ThreadPoolExecutor() as threads:
                list(threads.map(self.start, self.brokers))
            wait_until(lambda: self.live() == set(self.brokers))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for number in self.brokers:
            self.kill(number)

    def start(self, number):
        asyncio.run(self.brokers[number].start())

    def kill(self, number):
        if process := self.brokers[number].process:
            process.kill()
            self.brokers[number].stop()

    @contextmanager
    def silenced(self, number):
        """Its connections stay open and say nothing, as when a network drops their packets."""
        self.brokers[number].process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.brokers[number].process.send_signal(signal.SIGCONT)

    def live(self):
        return {broker["node_id"] for broker in self.ask("describe_cluster")["brokers"]}

    def partitions(self, prefix="", address=None):
        topics = self.ask("describe_topics", address=address)
        return [one for t in topics if t["topic"].startswith(prefix) for one in t["partitions"]]

    def busiest_leader(self, prefix=""):
        return Counter(one["leader"] for one in self.partitions(prefix)).most_common(1)[0][0]

    def wait_until_in_sync(self):
        """Each is asked, since one that has just woken does not know that it fell behind."""

        def in_sync():
            views = (self.partitions(address=one.address) for one in self.brokers.values())
            return all(len(partition["isr"]) == 3 for view in views for partition in view)

        wait_until(lambda: in_sync() or time.sleep(0.4), 120)

    def ask(self, method, *arguments, address=None):
        async def ask():
            async with admin_client(Cluster(address or self.address, plaintext=True)) as admin:
                return await getattr(admin, method)(*arguments)

        return asyncio.run(ask())
