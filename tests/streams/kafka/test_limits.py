"""At the limits and past them, on both hosts, with no more memory than a small container has."""

import json
import resource
import subprocess
import sys

import pytest

from support.commands import COMMAND, clean_environment
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.history import sound_history
from vetoline.schemas.cases import INPUT_BYTES_MAX, METADATA_BYTES_MAX
from vetoline.schemas.jsontext import NESTING_MAX
from vetoline.streams.embedded.log import StoreLog
from vetoline.streams.embedded.store import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

MIB = 1024 * 1024
MEMORY_CAP = (resource.RLIMIT_DATA, (512 * MIB, 512 * MIB))
READS_TRANSCRIPT = {"evidence": {"conversation": "{{item.messages}}"}}


def transcript(id, text, size_bytes):
    """A conversation whose JSON has exactly this size."""
    row = output(id, text)
    turn = "Where is order 1041? It left the warehouse on Monday. " * 18
    turns = size_bytes // (len(turn) + 40) - 1
    roles = ("user", "assistant")
    row["item"]["messages"] = [{"role": roles[n % 2], "content": turn} for n in range(turns)]
    row["item"]["messages"][0]["content"] += " " * (size_bytes - len(json.dumps(row)))
    return row


def nested(id, levels):
    """The record and its `item` are the first two."""
    return b'{"id": "%s", "item": {"a": %s}, "sample": {"output_text": "Hello."}}' % (
        id.encode(),
        b"[" * (levels - 2) + b"]" * (levels - 2),
    )


def at_the_limits():
    return [
        transcript("long", "It arrives today.", INPUT_BYTES_MAX),
        transcript("long-leak", PLANTED_KEY, INPUT_BYTES_MAX),
        json.loads(nested("deep", NESTING_MAX)),
        output("sliced", slices={"tenant": "a" * (METADATA_BYTES_MAX - 100)}),
        output("many-hits", f"{PLANTED_KEY} " * 5000),
    ]


def past_the_limits():
    rows = [
        transcript("too-long", "Hello.", INPUT_BYTES_MAX + 1),
        output("far-too-long", "a" * 60 * MIB),
        output("over-sliced", slices={"tenant": "a" * METADATA_BYTES_MAX}),
    ]
    deep = [nested("too-deep", NESTING_MAX + 1), nested("far-too-deep", 1_000_000)]
    return [*(json.dumps(row).encode() for row in rows), *deep]


def assert_handled(history):
    assert [letter.cause for letter in history.letters] == ["past_limit"] * 5
    decisions = history.latest()
    assert {id: decision.disposition for id, decision in decisions.items()} == {
        # The judge is not shown a part of the conversation as if it were the whole.
        "long": "review",
        "long-leak": "fail",
        "deep": "pass",
        "sliced": "pass",
        "many-hits": "fail",
    }
    assert decisions["long"].grades[-1].evidence["code"] == "evidence_too_long"
    assert max(len(repr(decision)) for decision in decisions.values()) < 128 * 1024


@pytest.fixture(autouse=True)
def contract(project, judge):
    applies = {"applies": "has(item.messages)"}
    write_contract(project, [*CHECKS, JUDGES[0], {**JUDGES[1], **READS_TRANSCRIPT, **applies}])


def grade_under(limit, project, *args):
    return subprocess.run(
        [*COMMAND, "grade", *args],
        cwd=project.folder,
        env=clean_environment(**project.env),
        preexec_fn=lambda: resource.setrlimit(*limit),
        capture_output=True,
        text=True,
    )


def last_run(project):
    store = Store(project.folder / ".vetoline")
    return StoreLog(store, store.runs()[-1].number)


def test_on_kafka_8_mib_gets_a_decision_and_what_is_past_a_limit_a_dead_letter(project, topics):
    worker = project.serve()
    resource.prlimit(worker.process.pid, *MEMORY_CAP)
    good, bad = at_the_limits(), past_the_limits()
    topics.put("outputs", [*bad, *(json.dumps(row).encode() for row in good)])
    assert_handled(sound_history(topics.log, good + bad))
    assert worker.stop() == 0


def test_embedded_8_mib_gets_a_decision_and_what_is_past_a_limit_a_dead_letter(project):
    good, bad = at_the_limits(), past_the_limits()
    lines = [*(json.dumps(row).encode() for row in good), *bad]
    (project.folder / "a.jsonl").write_bytes(b"\n".join(lines))
    done = grade_under(MEMORY_CAP, project, "a.jsonl")
    assert done.returncode == 3, done.stderr
    assert_handled(sound_history(last_run(project), good + bad))


def test_a_full_disk_stops_a_run_cleanly_and_it_resumes(project, judge):
    """A cap on the size of files fails a write as a full disk does, and needs no root."""
    write_contract(project, CHECKS + JUDGES[:1])
    rows = [output(f"c{n}", f"Answer {n}.") for n in range(1000)]
    file_cap = (resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB))
    stopped = grade_under(file_cap, project, project.write("a.jsonl", rows))
    assert stopped.returncode == 2
    assert "run it again" in stopped.stderr and "Traceback" not in stopped.stderr
    assert not last_run(project).is_finished()
    sound_history(last_run(project), [])
    (kept,) = last_run(project).store.database.execute("SELECT count(*) FROM answers").fetchone()
    assert 0 < kept < 1000

    judge.reset()
    project.run("grade", "a.jsonl")
    assert len(sound_history(last_run(project), rows).decisions) == 1000
    assert len(judge.requests) == 1000 - kept
