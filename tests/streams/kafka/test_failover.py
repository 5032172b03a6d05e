"""One of three real brokers falls silent or dies, under traffic."""

import re
import time
from urllib.request import urlopen

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from support.commands import wait_until
from support.contracts import CHECKS, write_contract
from support.fleet import Fleet, Traffic, endless_outputs
from support.history import sound_history
from support.parts import require
from support.three_brokers import ThreeBrokers
from support.topics import Topics
from vetoline.streams.kafka.local import free_port, missing_program

pytestmark = pytest.mark.kafka

# By default the cluster gives a broker up after 9 s.
SOONER = {"broker.session.timeout.ms": 5000, "broker.heartbeat.interval.ms": 500}


def lag_of(port, role):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        return re.search(rf'lag_records{{role="{role}"}} (\S+)', reply.read().decode())[1]


def test_work_goes_on_when_one_of_three_brokers_falls_silent_and_when_a_leader_dies(
    project, tmp_path
):
    """One story, so that the cluster starts once."""
    require(missing_program())
    with ThreeBrokers(tmp_path, SOONER) as cluster:
        topics, port = Topics(cluster.address, partitions=3), free_port()
        project.env |= topics.env
        write_contract(project, CHECKS)
        worker = project.serve("--role=intake", "--role=checks", "--role=resolver", "--http", port)
        fleet = Fleet(project, topics, None, cluster)
        traffic = Traffic(topics, endless_outputs(), per_second=20)
        traffic.start()
        fleet.wait_for_progress()

        silent = cluster.ask("find_coordinator", f"{topics.cluster.prefix}.checks")
        with cluster.silenced(silent):
            began = time.monotonic()
            gate = project.start("gate")
            wait_until(lambda: lag_of(port, "checks") == "NaN")
            fleet.wait_for_progress()
            # Stock aiokafka would wait out a request's 90 s. `faults.py` measures the real delay.
            assert time.monotonic() - began < 60
            wait_until(lambda: lag_of(port, "checks") != "NaN")
            assert gate.process.wait(60) == 1, gate.output

            worker.wait_for(f"Broker {silent} has left")
            later = Topics(cluster.address, partitions=1).cluster.prefix
            assert {len(one["replicas"]) for one in cluster.partitions(later)} == {3}
            asked = ConfigResource(ConfigResourceType.TOPIC, f"{later}.cases")
            (found,) = cluster.ask("describe_configs", [asked])
            assert ("min.insync.replicas", "2") in [one[:2] for one in found.resources[0][4]]

        cluster.wait_until_in_sync()
        before, leader = len(worker.output), cluster.busiest_leader(topics.cluster.prefix)
        cluster.kill(leader)
        fleet.wait_for_progress()
        sound_history(topics.log, traffic.end())
        # The traffic's junk is warned of once a minute, which may fall in this time.
        trouble = re.compile(" (?:warning|error) (?!A dead letter at )(.*)")
        said = wait_until(lambda: trouble.findall(worker.output[before:]))
        assert said == [f"Broker {leader} has left the cluster; going on with the others."]
        assert worker.stop() == 0
        assert "Traceback" not in worker.output
