"""A rare word is planted in one person's text, and sought everywhere after their erasure."""

import asyncio
import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.request import Request, urlopen

import cramjam
import fastavro
import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from support.auditing import all_records
from support.commands import json_lines, wait_until
from support.console import Console
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import failure, verdict
from support.receiver import Receiver
from support.sinks import SECRET
from support.traces import agent_trace, otlp
from vetoline.audit.erase.erasing import erase
from vetoline.audit.erase.finding import Subject
from vetoline.schemas.topics import WITH_TEXT, Topic
from vetoline.streams import sqlite
from vetoline.streams.archive import amending
from vetoline.streams.kafka.local import free_port
from vetoline.streams.kafka.topics import admin_client
from vetoline.streams.opening import open_log

WORD, USER = "zyzzogeton", "u-1042"
WHY = ("--by", "privacy-desk", "--reason", f"Request 311 of {USER}")
ERASE = ("erase", "--user", USER, *WHY)


def theirs(id, text):
    row = output(id, f"{text} {WORD}.", source={"user_id": USER}, conversation_id="talk-1")
    return row | {"item": {"question": f"What is a {WORD}?"}}


ROWS = [
    theirs("judged", "It is a"),
    theirs("leak", f"Use {PLANTED_KEY} for a"),
    theirs("erred", "Outage of a"),
    output("other", "A leafhopper.", source={"user_id": f"{USER}7"}),
    output("other-leak", f"A cicada, {PLANTED_KEY}"),
]
BROKEN = json.dumps(theirs("broken", "Half a"))[:-1]
OTHER_BROKEN = json.dumps(ROWS[3])[:-1]


def quoting(request):
    if "Outage" in request.text:
        return failure(400)
    return verdict("ungrounded", f"No source has {WORD}.") if WORD in request.text else None


def readable(path):
    """The file's bytes, and what they unpack to."""
    yield path.read_bytes()
    if path.suffix == ".avro":
        with path.open("rb") as file:
            yield from (block.bytes_.getvalue() for block in fastavro.block_reader(file))
    if path.name == "store.sqlite":
        with closing(sqlite3.connect(path)) as database:
            for topic in Topic:
                for (body,) in database.execute(f'SELECT body FROM "{topic}"'):
                    yield bytes(cramjam.zstd.decompress(body))


def holders(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [one.name for one in files if one.exists() and WORD.encode() in b"".join(readable(one))]


def annotate(project):
    project.run("label", "judged", "--as", "fail", "--by", "ann", "--rationale", f"No {WORD}.")
    said = ("--owner", "ann", "--reason", f"A {WORD}?", "--evidence", WORD)
    project.run("override", "judged", "--to", "review", *said)


def counts(project):
    def without_words_or_ages(fields):
        return {key: value for key, value in fields.items() if key not in ("message", "oldest_s")}

    return json.loads(project.run("report", "--json").stdout, object_hook=without_words_or_ages)


def shown(project, *place):
    """The output of each command that shows text."""
    commands = [("explain", id, "--json") for id in ("judged", "leak", "erred")]
    commands += [("explain", "judged"), ("labels", "--json"), ("retry", "--list", "--dead-letters")]
    return "".join(project.run(*command, *place).stdout for command in commands)


@pytest.fixture
def graded(project, judge):
    judge.script = quoting
    write_contract(project, [*CHECKS, JUDGES[0]])
    lines = [*map(json.dumps, ROWS), BROKEN, OTHER_BROKEN]
    (project.folder / "rows.jsonl").write_text("\n".join(lines))
    for _ in range(2):
        project.run("grade", "rows.jsonl", exits=3)
    return project


def test_the_word_leaves_a_store_and_its_archives_and_all_else_stays(graded):
    project, store = graded, graded.folder / ".vetoline"
    annotate(project)
    project.run("archive", "kept")
    shutil.copytree(project.folder / "kept", project.folder / "synced")
    console = Console(project)
    console.wait_until(f"/cases?q={WORD}", lambda page: "judged" in page.text)
    before, report = all_records(store), counts(project)
    assert project.json(*ERASE, "--dry-run")["cases"] == 3
    assert all_records(store) == before and WORD in shown(project)

    done = project.run(*ERASE)
    assert "Found 3 cases and 2 dead letters" in done.stderr
    assert holders(store) == []
    console.wait_until("/cases", lambda page: "judged" in page.text)
    assert WORD not in console.get("/cases").text + console.get("/case/judged").text
    assert WORD not in shown(project) and counts(project) == report
    project.run("gate", exits=1)
    assert "out of reach" in project.run("retry", exits=3).stderr
    (logged,) = json_lines(project.run("tail", "erasures", "--from-start").stdout)
    assert (logged["by"], logged["reason"]) == ("privacy-desk", "Request 311 of [ERASED]")
    after = all_records(store)
    keys = {case.case_key for _, _, case in before[Topic.CASES] if WORD in repr(case)}
    for topic in WITH_TEXT:
        for old, new in zip(before[topic], after[topic], strict=True):
            assert new == old or getattr(old.record, "case_key", "") in keys or WORD in repr(old)

    assert holders(project.folder / "kept")
    assert project.json(*ERASE, "--store", "kept")["cases"] == 3
    # One is erased by itself, and the other by catching up with the store.
    project.run("archive", "synced")
    for place in ("kept", "synced"):
        assert holders(project.folder / place) == []
        assert json.loads((project.folder / place / "manifest.json").read_text())["erasures"]
    project.run("archive", "kept")
    assert WORD not in shown(project, "--store", "kept")
    for place in (".vetoline", "kept", "synced"):
        project.run("replay", "--store", place)
        assert all_records(project.folder / place) == after


def test_an_erasure_that_was_killed_is_finished_by_the_next(graded, monkeypatch):
    async def killed(folder):
        async with open_log(folder, all_runs=True) as log:
            subject = Subject("conversation", "talk-1")
            with pytest.raises(InterruptedError):
                await erase(log, folder, subject, "ann", "Asked.", dry_run=False, on_found=id)

    def kill(*_):
        raise InterruptedError

    def kill_after(write):
        return lambda *args: kill(write(*args))

    graded.run("archive", "kept")
    monkeypatch.setattr(sqlite, "purge", kill)
    monkeypatch.setattr(amending, "write_manifest", kill_after(amending.write_manifest))
    for place in (".vetoline", "kept"):
        asyncio.run(killed(graded.folder / place))
        graded.run("replay", "--store", place)
    assert holders(graded.folder / "kept")
    for place in (".vetoline", "kept"):
        again = graded.json("erase", "--conversation", "talk-1", *WHY, "--store", place)
        assert again["cases"] == 0 and holders(graded.folder / place) == []


def test_a_store_and_an_archive_of_format_1_can_be_erased(project):
    golden = Path(__file__).parents[1] / "golden/v1"
    shutil.copytree(golden / "archive", project.folder / "archive")
    (project.folder / "store").mkdir()
    store = gzip.decompress((golden / "store.sqlite.gz").read_bytes())
    (project.folder / "store/store.sqlite").write_bytes(store)
    for place in ("store", "archive"):
        assert project.json("erase", "--case", "leaked-key", *WHY, "--store", place)["cases"] == 1
        project.run("replay", "--store", place)
        assert project.json("explain", "leaked-key", "--store", place)["case"] is None


@pytest.mark.parametrize(
    ("name", "payload", "is_theirs"),
    [
        ("u-1042", "a,u-1042,b", True),
        ("u-1042", '{"user": "u-10427"}', False),
        ("ann@shop.example", "joann@shop.example, ann@shop.example.org", False),
        ("7", '{"user_id": 7, "text', True),
        ("7", '{"key": "user.id", "value": {"stringValue": "7"}}', True),
        ("7", '{"id": 7, "user_id": 71, "text": "7 days', False),
        ("u-1042", "\x00\x01Hu-1042Bye", True),
    ],
)
def test_a_raw_payload_is_a_persons_if_it_has_their_whole_id(name, payload, is_theirs):
    assert Subject("user", name).is_named_in(payload.encode()) == is_theirs


def limit_retention(topics):
    async def alter():
        settings = {"retention.ms": "86400000"}
        async with admin_client(topics.cluster) as admin:
            for name in map(topics.cluster.name, (Topic.OVERRIDES, *WITH_TEXT)):
                await admin.alter_configs(
                    [ConfigResource(ConfigResourceType.TOPIC, name, settings)]
                )

    asyncio.run(alter())


def test_on_kafka_the_word_is_hidden_at_once_and_stays_hidden(project, judge, topics):
    judge.script = quoting
    write_contract(project, [*CHECKS, JUDGES[0]])
    project.env["HOOK_SECRET"] = SECRET
    with Receiver() as receiver:
        hook = {"type": "webhook", "name": "desk", "url": receiver.url, "secret_env": "HOOK_SECRET"}
        sinks, port = project.write("sinks.json", [hook | {"routes": ["vetoes"]}]), free_port()
        worker = project.serve("--sinks", sinks, "--http", port, "--trace-wait", 1)
        sent = [line.encode() for line in (*map(json.dumps, ROWS), BROKEN, OTHER_BROKEN)]
        topics.put("outputs", sent)
        spans = agent_trace("a1" * 16, ["look"], question=f"A {WORD}?", **{"user.id": USER})
        address, headers = (
            f"http://127.0.0.1:{port}/v1/traces",
            {"Content-Type": "application/json"},
        )
        urlopen(Request(address, json.dumps(otlp(spans)).encode(), headers)).close()
        topics.wait_for_decisions(6)
        annotate(project)
        topics.wait_for("labels", 1)
        project.run("archive", "kept")
        console = Console(project)
        console.wait_until("/case/judged", lambda page: WORD in page.text)
        before = topics.decisions()

        done = project.run(*ERASE, exits=3)
        assert "Found 4 cases and 1 dead letter" in done.stderr and "desk" in done.stderr
        assert "never" in done.stdout and "retention.ms" in done.stdout
        console.wait_until("/case/judged", lambda page: "[ERASED]" in page.text)
        assert WORD not in console.get("/case/judged").text + console.get("/cases").text

        topics.put("outputs", sent)
        topics.wait_for("cases", 11)
        topics.wait_for("dead-letters", 4)
        wait_until(lambda: holders(project.folder / ".vetoline") == [])
        assert worker.stop() == 0
    with_word = (Topic.OUTPUTS, Topic.SPANS, Topic.OVERRIDES, Topic.CASES, Topic.DEAD_LETTERS)
    for topic in with_word:
        printed = project.run("tail", topic, "--from-start", "--idle", 0.3).stdout
        assert printed and WORD not in printed, topic
    assert WORD not in shown(project) + repr([topics.records(topic) for topic in WITH_TEXT])
    after = topics.decisions()
    assert [after[id].id for id in before] == [one.id for one in before.values()]
    assert after["other"] == before["other"] and after["other-leak"] == before["other-leak"]
    project.run("replay")
    project.run("archive", "kept")
    assert holders(project.folder / "kept") == []
    project.run("replay", "--store", "kept")

    limit_retention(topics)
    again = project.json(*ERASE)
    assert again["cases"] == 0 and len(again["topics"]) == 10
    assert all(one["gone_by"] for one in again["topics"])
