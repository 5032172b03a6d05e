"""How the console starts: its token, a proxy, a new run, an archive and the demo."""

import asyncio

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from support.auditing import stored
from support.commands import wait_until
from support.console import Console, Graded
from support.contracts import CHECKS, output, write_contract
from support.gating import Release
from support.grading import PLANTED_KEY
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.topics import admin_client


@pytest.fixture
def graded(project):
    write_contract(project, CHECKS)
    return Graded(project, [output("first")])


def test_behind_a_proxy_the_header_names_the_reviewer(project, graded):
    project.env["VETOLINE_CONSOLE_TOKEN"] = "a token of the operator's"
    console = Console(project, "--reviewer-header", "X-Forwarded-User")
    assert console.token not in console.running.output
    page, named = console.get("/case/first"), {"X-Forwarded-User": "security"}
    assert console.send("/case/first", headers=named).status == 401
    assert "did not send your name in X-Forwarded-User" in console.submit(page, "agree").text
    console.submit(page, "agree", by="a name of my choosing", headers=named)
    assert [label.by for label in stored(project, "labels")] == ["security"]

    in_use = project.run("console", "--port", console.host.split(":")[1], exits=2)
    assert "Check --port" in in_use.stderr


def test_a_new_run_replaces_the_old_and_labels_carry_over(project, graded):
    console = Console(project)
    console.submit(console.get("/case/first"), "agree")
    project.run("grade", project.write("more.jsonl", [output("second"), output("first")]))
    page = console.wait_until("/cases", lambda page: page.size == 2)
    assert "run 2" in page.text and "no_objection agreed" in page.text
    console.wait_until("/compare", lambda page: "between run 1 and run 2" in page.text)
    console.wait_until("/gate", lambda page: "The gate is open for 2 cases of run 2" in page.text)
    console.wait_until("/failures", lambda page: "0 of 2 cases failed" in page.text)


def test_a_reload_never_shows_a_gate_that_was_open_before_a_change(project, graded):
    def is_shown_after_reload(text):
        page = console.get("/gate")
        assert "The gate is open" not in page.text or "open" in text
        wait_until(lambda: text in console.get("/gate", headers={"X-Poll": "1"}).text)

    console = Console(project)
    is_shown_after_reload("The gate is open")
    for name in ("policy.json", "graders.json"):
        path = project.folder / name
        before = path.read_text()
        path.write_text("{")
        is_shown_after_reload(name)
        path.write_text(before)
        is_shown_after_reload("The gate is open")
    Release(project).run("freeze", "--owner", "security", "--reason", "Doubtful")
    is_shown_after_reload("The gate is shut")


def test_on_a_store_an_override_expires_while_only_the_console_runs(project, graded):
    console = Console(project)
    why = ("--owner", "security", "--reason", "Doubtful", "--evidence", "SEC-1", "--expires", "5s")
    project.run("override", "first", "--to", "review", *why)
    page = console.wait_until("/case/first", lambda page: "Revision 3" in page.text)
    assert "security: Doubtful" in page.text
    assert console.get("/cases?queue=uncertain").ids == []


def test_an_archive_is_shown_and_left_as_it_was(project, graded):
    project.run("archive", "kept")
    files = sorted((project.folder / "kept").rglob("*"))
    page = Console(project, "--store", "kept").get("/case/first")
    assert "Answer first." in page.text and 'name="do"' not in page.html
    assert sorted((project.folder / "kept").rglob("*")) == files


def test_it_does_not_start_without_a_store_or_with_a_weak_token(project):
    assert "There is no store" in project.run("console", exits=2).stderr
    project.env["VETOLINE_CONSOLE_TOKEN"] = "secret"
    assert "16 characters" in project.run("console", exits=2).stderr


def test_the_demo_goes_on_to_the_console(project):
    console = Console(project, command=("demo", "--console"))
    assert "leaked-key" in console.get("/cases?queue=vetoes").ids
    assert console.running.stop() == 0


def test_a_case_that_retention_has_removed_is_shown_from_its_excerpt(project, topics):
    write_contract(project, CHECKS)
    Graded(project, [output("leak", f"Here it is: {PLANTED_KEY}")], topics)
    console = Console(project)
    assert "no longer has" not in console.get("/case/leak").text

    asyncio.run(empty(topics, Topic.CASES))
    for _ in range(2):
        page = console.get("/case/leak")
        assert "no longer has" in page.text and "Here it is: [MASKED:" in page.text
    asyncio.run(empty(topics, Topic.DISPOSITIONS))
    assert "retention has removed" in console.get("/case/leak").text.lower()


async def empty(topics, topic):
    name, ends = topics.cluster.name(topic), await topics.log.ends(topic)
    async with admin_client(topics.cluster) as admin:
        await admin.delete_records(
            {TopicPartition(name, n): RecordsToDelete(ends[n]) for n in ends}
        )
