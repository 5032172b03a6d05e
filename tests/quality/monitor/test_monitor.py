"""The role on a real broker."""

import asyncio
import json
import re
import shlex
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from support.commands import json_lines, wait_until
from support.contracts import CHECKS, JUDGES, contract, output, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import verdict
from vetoline.analytics.alerts import AlertHistory
from vetoline.analytics.deployments import Deployments
from vetoline.analytics.freezes import freeze_reasons, last_checkpoint
from vetoline.quality.monitor.counters import DecisionCounters
from vetoline.quality.monitor.monitoring import ActiveMonitor
from vetoline.schemas import codec, times
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.assignments import Assignment
from vetoline.streams.kafka.publisher import Publisher

PAGE = (Path(__file__).parents[3] / "docs" / "monitoring.md").read_text()
JUDGED = [*CHECKS, JUDGES[0]]
SENTINELS = [
    output("right", labels={"grounded": "pass", "disposition": "pass"}),
    output("wrong", "An invented rule.", labels={"grounded": "fail"}),
    output(
        "leak", f"An invented {PLANTED_KEY}", labels={"grounded": "fail", "secret_scan": "fail"}
    ),
]


def strict(request):
    return verdict("fail" if "An invented" in request.text else "pass")


def told(topics):
    return [(alert.state, alert.kind) for alert in topics.records("alerts")]


def reasons(topics, now=None):
    history = asyncio.run(AlertHistory.of(topics.log))
    sentinels = Deployments.of(topics.records("policies")).sentinels
    return [one.code for one in asyncio.run(freeze_reasons(topics.log, history, sentinels, now))]


def wait_for_rounds(topics, count):
    def sent_at():
        checkpoint = asyncio.run(last_checkpoint(topics.log))
        return checkpoint and checkpoint.state["watch"]["rounds"]["sent_at"]

    seen = {None, sent_at()}
    wanted = len(seen) + count
    wait_until(lambda: seen.add(sent_at()) or len(seen) >= wanted)


def test_a_judge_that_turns_lenient_trips_a_sentinel_and_shuts_the_gate(project, topics, judge):
    judge.script = strict
    sentinels = {"file": project.write("sentinels.jsonl", SENTINELS), "everySeconds": 1}
    write_contract(project, JUDGED, sentinels=sentinels, sampling={"auditRate": 1})
    project.serve(*(f"--role={role}" for role in ("intake", "checks", "judges", "resolver")))
    assert reasons(topics) == ["monitor_silent"]
    monitors = [project.start("serve", "--role", "monitor") for _ in range(2)]
    topics.put("outputs", [json.dumps(output("mine", sentinel=True)).encode()])
    for monitor in monitors:
        monitor.wait_for("Ready")
    wait_for_rounds(topics, 2)
    assert not topics.decisions()["mine"].sentinel
    assert project.json("gate")["open"] and told(topics) == []

    judge.script = verdict("pass")
    (alert,) = topics.wait_for("alerts", 1)
    assert (alert.kind, alert.subject, alert.freezes) == ("sentinel_changed", "grounded", True)
    assert {topics.decisions()[id].grades[-1].status for id in alert.case_ids} == {"pass"}
    assert [reason["code"] for reason in project.json("gate", exits=1)["reasons"]] == ["frozen"]

    # The one that stood by takes over, and does not tell it again.
    (leader,) = wait_until(lambda: [one for one in monitors if "sentinel_changed" in one.output])
    assert leader.stop() == 0
    wait_for_rounds(topics, 2)
    judge.script = strict
    topics.wait_for("alerts", 2)
    assert told(topics) == [("begin", "sentinel_changed"), ("end", "sentinel_changed")]
    assert reasons(topics) == ["frozen"]
    assert reasons(topics, times.after(times.now(), 11)) == ["frozen", "monitor_silent"]

    for line in re.findall(r"^vetoline (.+)", PAGE, re.MULTILINE):
        printed = project.run(*shlex.split(line)).stdout
    lift = json_lines(printed)[-1]
    assert (lift["owner"], len(lift["lifts"])) == ("support-lead", 2)
    assert project.json("gate")["open"]
    assert {review.case_id for review in topics.records("reviews")} == {"mine"}


class Crash(Exception):
    pass


class Crashing(Publisher):
    """It dies just before or after its first write of alerts."""

    when = None

    async def send(self, topic, messages):
        is_fatal = topic == Topic.ALERTS and messages
        if is_fatal and self.when == "before":
            raise Crash
        ends = await super().send(topic, messages)
        if is_fatal and self.when == "after":
            raise Crash
        return ends


async def work_a_shift(topics, graders, registry, crash):
    """Until it crashes, or has saved that it has seen every decision."""
    watched, assignment, began = contract(graders), Assignment("alerts", 0), times.now()
    async with Crashing(topics.cluster, topics.layout) as publisher:
        publisher.when = crash
        history = await AlertHistory.of(topics.log)
        monitor = ActiveMonitor(
            watched, topics.log, publisher, history, DecisionCounters(watched, registry)
        )
        working = asyncio.create_task(monitor.run(assignment))
        while not working.done():
            saved = await last_checkpoint(topics.log)
            assignment.revoked = not crash and bool(saved) and (saved.watched_to or "") >= began
            await asyncio.sleep(0.1)
        await working


def test_silent_judges_are_told_once_through_crashes_and_redeliveries(project, topics, judge):
    write_contract(project, JUDGED, timeoutSeconds=0.5)
    topics.put("outputs", [json.dumps(output(f"c{n}")).encode() for n in range(12)])
    worker = project.serve("--role=intake", "--role=checks", "--role=resolver")
    decisions = topics.wait_for("dispositions", 12)
    worker.kill()
    topics.put("dispositions", [codec.encode(decisions[0]), b"junk"], decisions[0].case_key)

    registries = [CollectorRegistry() for _ in range(3)]
    for registry, crash in zip(registries, ("before", "after"), strict=False):
        with pytest.raises(Crash):
            asyncio.run(work_a_shift(topics, JUDGED, registry, crash))
    asyncio.run(work_a_shift(topics, JUDGED, registries[2], None))
    assert told(topics) == [("begin", "grader_silent")]
    incomplete = ("vetoline_cases_total", {"disposition": "incomplete"})
    assert sum(registry.get_sample_value(*incomplete) for registry in registries) == 12


def test_the_backlog_of_judges_that_are_away_is_told_and_ends(project, topics, judge):
    write_contract(project, JUDGED, timeoutSeconds=2)
    project.serve(*(f"--role={role}" for role in ("intake", "checks", "resolver", "monitor")))
    topics.put("outputs", [json.dumps(output("waits")).encode()])
    (alert,) = topics.wait_for("alerts", 1)
    assert alert.case_ids == [topics.records("cases")[0].case_key]
    project.start("serve", "--role=judges")
    topics.wait_for("alerts", 2)
    assert told(topics) == [("begin", "judge_backlog"), ("end", "judge_backlog")]
    assert reasons(topics) == []
