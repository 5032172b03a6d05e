"""Whatever happens to the read model's files, a command gives the answer that the log does."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest

from support.commands import wait_until
from support.console import ROLES, Console
from support.contracts import CHECKS, output, write_contract
from support.gating import Release, codes, outputs
from support.grading import NOW, PLANTED_KEY, case
from support.modelling import Modelled, decision
from vetoline.analytics.cases import CaseWriter
from vetoline.analytics.model import ignore_progress
from vetoline.console.text_index import TextIndex
from vetoline.schemas.labels import make_label
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.local import LocalKafka, free_port

LEAK = output("leak", PLANTED_KEY)
MANY = 80_000


@pytest.fixture
def release(project):
    return Release(project)


def cache_of(project):
    return project.folder / ".vetoline" / "read-model" / "latest" / "cache.sqlite"


def cases_cached(project):
    with suppress(sqlite3.Error):
        address = f"file:{cache_of(project)}?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as database:
            return database.execute("SELECT count(*) FROM cases").fetchone()[0]


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: shutil.rmtree(path.parent.parent),
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a database" * 1000),
    ],
)
def test_it_can_be_deleted_or_overwritten(release, project, harm):
    release.grade([LEAK, *outputs("c", 5)])
    before = release.gate()
    harm(cache_of(project))
    assert release.gate() == before and before["vetoes"] == 1


def test_only_new_records_are_read(tmp_path, monkeypatch):
    with closing(Modelled(tmp_path)) as store:
        store.add("dispositions", [decision(case(id=str(n))) for n in range(50)])
        taken, take = [], CaseWriter.add_decisions
        monkeypatch.setattr(
            CaseWriter, "add_decisions", lambda self, new: taken.extend(new) or take(self, new)
        )
        asyncio.run(store.log.append(Topic.DISPOSITIONS, [decision(case(id="new"))]))
        with closing(store.new_model()) as model:
            assert store.update(model).cases().size() == 51
        assert [entry.record.case_id for entry in taken] == ["new"]


def test_the_work_for_a_new_record_does_not_grow_with_the_log(tmp_path):
    def grow(store, texts, names):
        cases = [case(id=name, conversation_id=name, slices={"user": name}) for name in names]
        labels = [{"case_key": one.case_key, "label": "pass", "by": "lead"} for one in cases]
        store.add("cases", cases)
        store.add("dispositions", [decision(one) for one in cases])
        store.add("labels", [make_label(one, NOW, lambda text: text) for one in labels])
        asyncio.run(texts.update(store.log, ignore_progress))

    def sqlite_steps(size):
        steps = []
        with (
            closing(Modelled(tmp_path / str(size), "kafka")) as store,
            closing(TextIndex(store.model)) as texts,
        ):
            grow(store, texts, map(str, range(size)))
            for cache in (store.model.cache, texts.cache):
                cache.database.set_progress_handler(lambda: steps.append(1), 1)
            grow(store, texts, ["new"])
        return len(steps)

    assert sqlite_steps(3000) < 1.2 * sqlite_steps(30)


def test_it_can_be_killed_in_an_update_and_then_shared(release, project):
    release.grade([*outputs("c", MANY), LEAK])
    killed = project.start("gate")
    wait_until(lambda: cases_cached(project))
    killed.kill()
    assert 0 < cases_cached(project) < MANY

    gates = [project.start("gate", "--json") for _ in range(2)]
    console = Console(project)
    for gate in gates:
        assert gate.process.wait(120) == 1
        found = json.loads(gate.output.splitlines()[-1])
        assert (found["cases"]["pass"], found["vetoes"]) == (MANY, 1)
    assert console.get("/cases").size == MANY + 1


def test_a_console_and_a_gate_stay_right_when_it_is_deleted_under_them(release, project):
    release.grade([LEAK, output("second", PLANTED_KEY), output("fine")])
    console = Console(project)
    for vetoes, (case_id, harm) in zip(
        (1, 0),
        [("leak", lambda path: path.unlink()), ("second", lambda p: shutil.rmtree(p.parent))],
        strict=True,
    ):
        harm(cache_of(project))
        release.override(case_id)
        assert project.json("gate", exits=vetoes)["vetoes"] == vetoes
        console.wait_until("/cases?queue=vetoes", lambda page, size=vetoes: page.size == size)


def test_a_store_that_is_restored_and_goes_another_way_is_read_again(release, project):
    release.grade([LEAK])
    store, copy = project.folder / ".vetoline" / "store.sqlite", project.folder / "copy"
    shutil.copy(store, copy)
    release.override("leak", "pass")
    assert release.gate()["open"]
    # The same run with as many records, of which only the last differs.
    shutil.copy(copy, store)
    release.override("leak", "fail")
    assert codes(release.gate()) == ["vetoes"]


def test_a_read_only_archive_is_read_and_left_as_it_was(release, project):
    release.grade([LEAK, *outputs("c", 5)])
    release.run("archive", "kept")
    kept = project.folder / "kept"
    files = sorted(kept.rglob("*"))
    subprocess.run(["chmod", "-R", "a-w", kept], check=True)
    assert release.gate("--store", "kept") == release.gate()
    assert sorted(kept.rglob("*")) == files
    subprocess.run(["chmod", "-R", "u+w", kept], check=True)


def test_it_holds_no_raw_text(release, project):
    release.grade([output("a", f"A zeugma and {PLANTED_KEY}", slices={"key": PLANTED_KEY})])
    release.report()
    held = b"".join(path.read_bytes() for path in cache_of(project).parent.iterdir())
    assert b"zeugma" not in held and PLANTED_KEY[12:24].encode() not in held


def decide(release, rows):
    project = release.project
    write_contract(project, CHECKS)
    worker = project.serve(*ROLES)
    release.run("send", project.write("a.jsonl", rows))
    wait_until(lambda: release.report()["cases"] == len(rows))
    assert worker.stop() == 0


def test_another_cluster_at_the_same_address_with_the_same_prefix_is_read_anew(release, broker):
    port, project = free_port(), release.project
    for name, rows, reasons in (("old", [output("a")], []), ("new", [LEAK], ["vetoes"])):
        kafka = LocalKafka(project.folder / name, port)
        asyncio.run(kafka.start())
        try:
            project.env["VETOLINE_KAFKA"] = kafka.address
            decide(release, rows)
            assert codes(release.gate()) == reasons
        finally:
            kafka.stop()
