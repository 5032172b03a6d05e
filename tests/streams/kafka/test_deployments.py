"""Canaries, renamed judges and wrong clocks, on a real broker."""

import json
import signal
import time

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.gating import TOO_LONG, Release, codes, outputs
from support.grading import PLANTED_KEY
from vetoline.schemas import times

ROLES = ("--role=intake", "--role=checks", "--role=resolver")
SLOW_CLOCK = """
import time
real_ns = time.time_ns
time.time_ns = lambda: real_ns() - 600 * 10**9
time.time = lambda: time.time_ns() / 10**9
"""


def send(release, *rows):
    release.run("send", release.project.write("a.jsonl", list(rows)))


def test_a_canary_that_has_stopped_is_no_longer_current(project, topics):
    def policies():
        return [one.digest for one in topics.records("policies") if one.kind == "policy"]

    release = Release(project)
    write_contract(project, CHECKS)
    project.serve(*ROLES)
    write_contract(project, CHECKS[:1])
    canary = project.serve("--role=checks")
    for name in ("graders.json", "policy.json"):
        (project.folder / name).unlink()
    send(release, *(output(f"early{n}", PLANTED_KEY) for n in range(8)))
    assert len({one.policy.digest for one in topics.wait_for_decisions(8).values()}) == 2
    old, _ = policies()

    assert canary.stop() == 0
    send(release, output("leak", PLANTED_KEY), output("long", TOO_LONG))
    topics.wait_for_decisions(10)
    wait_until(lambda: policies()[2:] == [old])
    found = release.gate()
    # The canary's vetoes count too, since no other worker saw those outputs.
    assert (codes(found), found["vetoes"]) == (["vetoes", "failures"], 9)
    assert release.report()["period"]["policy"]["digest"] == old


def test_the_cases_of_a_renamed_judge_can_be_finished(project, topics, judge, monkeypatch):
    def retried(exits):
        return json.loads(release.run("retry", "--json", exits=(exits,)).stdout)

    release = Release(project)
    write_contract(project, [*CHECKS, {**JUDGES[0], "name": "faithful"}])
    rest = project.serve("--role=intake", "--role=judges", "--role=resolver")
    write_contract(project, [*CHECKS, JUDGES[0]])
    old_checks = project.serve("--role=checks")
    send(release, *outputs("c", 3))
    topics.wait_for_decisions(3)
    assert retried(exits=3)["dispositions"] == {"incomplete": 3}

    rest.process.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr("vetoline.audit.retrying._GRACE_S", 0.2 - 300)
        assert retried(exits=3)["unanswered"] == 3
    rest.process.send_signal(signal.SIGCONT)
    topics.wait_for("dispositions", 9)

    assert old_checks.stop() == 0
    write_contract(project, [*CHECKS, {**JUDGES[0], "name": "faithful"}])
    project.serve("--role=checks")
    done = retried(exits=0)
    assert (done["regraded"], done["dispositions"]) == (3, {"pass": 3})
    assert release.gate()["cases"]["pass"] == 3
    assert json.loads(release.run("replay", "--json").stdout)["checked"] == 12


def test_windows_go_by_the_brokers_time_and_an_output_of_doubtful_time_is_pending(
    project, topics, broker, monkeypatch
):
    def produce(topic, row, ahead_s, partition=0):
        stamp_ms = int(1000 * (time.time() + ahead_s))
        producer.produce(topic, json.dumps(row), partition=partition, timestamp=stamp_ms)
        assert producer.flush(30) == 0

    monkeypatch.setattr("vetoline.streams.kafka.lag._COMMIT_WAIT_S", 0)
    release, client = Release(project), {"bootstrap.servers": broker.address}
    producer, admin = Producer(client), AdminClient(client)
    own, theirs = f"{topics.cluster.prefix}.outputs", f"app-{topics.cluster.prefix}"
    admin.create_topics([NewTopic(theirs, 1)])[theirs].result()
    write_contract(project, CHECKS)
    project.write("sitecustomize.py", SLOW_CLOCK)
    project.env["PYTHONPATH"], since = str(project.folder), times.now()
    worker = project.serve(*ROLES, "--topic", theirs)
    produce(own, output("a", PLANTED_KEY), -900)
    produce(theirs, output("b", PLANTED_KEY), 900)
    decided = topics.wait_for_decisions(2).values()
    assert worker.stop() == 0 and "clock is 600 s from the broker's" in worker.output
    assert all(since <= one.decided_at <= times.after(times.now(), 1) for one in decided)
    assert release.gate("--since", since, "--until", times.after(times.now(), 1))["vetoes"] == 2

    for topic in (own, theirs):
        produce(topic, output("ahead"), 600)
        produce(topic, output("behind it"), 0)
    until = times.after(times.now(), 0.01)
    wait_until(lambda: times.now() > until)
    for partition in (0, 1):
        produce(own, output("later"), -600, partition)
    assert release.gate("--until", until)["not_taken_in"] == 4
