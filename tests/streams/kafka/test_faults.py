"""Faults on a real broker, under traffic. For the long run: python benchmarks/faults.py"""

import asyncio
from collections import Counter

import pytest

from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, write_contract
from support.fleet import ROLES, Fleet, Traffic, endless_outputs
from support.history import sound_history
from support.judge_server import verdict
from support.parts import require
from support.topics import Topics
from vetoline.streams.kafka.local import LocalKafka, free_port, missing_program


@pytest.fixture
def own_broker(tmp_path):
    require(missing_program())
    kafka = LocalKafka(tmp_path / "kafka", free_port())
    asyncio.run(kafka.start())
    yield kafka
    kafka.stop()


@pytest.fixture
def fleet(project, topics, judge, broker):
    write_contract(project, CHECKS + JUDGES)
    return Fleet(project, topics, judge, broker)


def under_traffic(fleet, *faults):
    """The history, which is sound. After each fault, cases must be decided again."""
    fleet.judge.script = verdict("pass", delay_s=0.1)
    traffic = Traffic(fleet.topics, endless_outputs(), per_second=30)
    traffic.start()
    try:
        fleet.wait_for_progress()
        for fault in faults:
            fault()
            fleet.wait_for_progress()
    finally:
        accepted = traffic.end()
    history = sound_history(fleet.topics.log, accepted)
    fleet.require_running()
    return history


def outcomes(history):
    return {(d.disposition, d.vetoed) for d in history.latest().values()}


def test_kill_9_of_each_role_loses_no_case(fleet):
    each = [(role,) for role in ROLES]
    fleet.start(*each)
    history = under_traffic(fleet, lambda: fleet.kill(*each))
    assert outcomes(history) == {("pass", False), ("fail", True)}


def test_a_worker_frozen_past_its_session_wakes_to_no_conflict(fleet):
    fleet.start(ROLES)
    history = under_traffic(fleet, lambda: fleet.freeze(ROLES))
    assert outcomes(history) == {("pass", False), ("fail", True)}


def test_a_deployment_in_mid_stream_mixes_no_versions(fleet, project):
    def deploy():
        judges = [JUDGES[0], {**JUDGES[1], "rubric": "It names a next step."}]
        write_contract(project, CHECKS + judges, vetoes=[{"grader": "helpful", "when": "fail"}])
        fleet.replace(ROLES)

    fleet.start(ROLES)
    history = under_traffic(fleet, deploy)
    releases = {(d.policy.digest, d.grades[-1].version) for d in history.latest().values()}
    assert len(releases) == len(dict(releases)) == len({version for _, version in releases}) == 2
    assert outcomes(history) == {("pass", False), ("fail", True)}


def test_a_judge_that_hangs_throttles_or_dies_never_makes_a_verdict(fleet, project):
    write_contract(project, CHECKS + [{**judge, "timeout_s": 1} for judge in JUDGES])
    fleet.start(ROLES)
    faults = (fleet.hang_judge, fleet.throttle_judge, fleet.kill_judge)
    history = under_traffic(fleet, *(lambda fault=fault: fault(1.5) for fault in faults))
    assert outcomes(history) == {("pass", False), ("fail", True), ("incomplete", False)}
    grades = (grade for decision in history.latest().values() for grade in decision.grades)
    codes = Counter(grade.evidence["code"] for grade in grades if grade.status == "error")
    assert {"timeout", "unreachable"} <= set(codes), codes


@pytest.mark.kafka
def test_serve_rides_out_a_broker_that_is_killed_and_stays_away(project, judge, own_broker):
    topics = Topics(own_broker.address)
    project.env |= topics.env
    write_contract(project, CHECKS + JUDGES)
    fleet = Fleet(project, topics, judge, own_broker)
    fleet.start(ROLES)
    history = under_traffic(fleet, lambda: fleet.kill_broker(outage_s=6))
    assert outcomes(history) == {("pass", False), ("fail", True)}
    worker = fleet.workers[ROLES].wait_for("Kafka is back")
    outages = worker.output.count("Kafka does not answer")

    own_broker.process.kill()
    wait_until(lambda: worker.output.count("Kafka does not answer") > outages)
    assert worker.stop() == 0
    assert "Traceback" not in worker.output and " error " not in worker.output
