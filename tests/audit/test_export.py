import asyncio
from collections import Counter
from contextlib import chdir, closing

import duckdb
import polars as pl
import pytest
from msgspec.structs import replace

from support.commands import wait_until
from support.contracts import CHECKS, output, write_contract
from support.docs import DOCS, blocks
from support.grading import PLANTED_KEY, case
from support.modelling import Modelled, decision
from vetoline.analytics.candidate import EVERYTHING, Candidate
from vetoline.audit.export import parts
from vetoline.audit.export.exporting import export_tables
from vetoline.audit.export.tables import COLUMNS
from vetoline.schemas import times
from vetoline.schemas.records import PolicyRef

VIEWS, *QUERIES = blocks("export.md", "sql")
OVERRIDE = ("--owner", "ann", "--reason", "It is fine.", "--evidence", "T-1")


def ask(folder, *queries):
    with chdir(folder), duckdb.connect() as database:
        database.execute(VIEWS)
        return [database.execute(query).fetchall() for query in queries]


def export_as_reported(project, *options):
    project.run("export", "tables", *options)
    report = project.json("report", *options)
    dispositions, grades = ask(
        project.folder, "SELECT disposition FROM decisions", "SELECT grader, status FROM grades"
    )
    assert Counter(name for (name,) in dispositions) == +Counter(report["dispositions"])
    for (grader, status), count in Counter(grades).items():
        assert report["graders"][grader][status] == count
    assert len(grades) == report["cases"] * len(report["graders"])
    return report


def export(stream, folder, candidate=EVERYTHING):
    tables, store = folder / "tables", stream.store.folder
    return asyncio.run(export_tables(tables, stream.log, store, candidate, lambda _: None))


@pytest.fixture
def stream(tmp_path):
    with closing(Modelled(tmp_path / "store", "kafka")) as modelled:
        yield modelled


def test_the_manuals_queries_give_the_reports_figures(graded):
    graded.run("override", "long", "--to", "pass", *OVERRIDE)
    for name, label in (("long", "fail"), ("long", "pass"), ("ok", "fail")):
        graded.run("label", name, "--as", label, "--by", "bo", "--rationale", PLANTED_KEY)
    graded.run("feedback", "ok", "--name", "thumb", "--value", "down", "--comment", PLANTED_KEY)
    report = export_as_reported(graded)
    days, slices, graders, vetoes, judges, misses, thumbs, disliked = ask(graded.folder, *QUERIES)
    assert (thumbs, disliked[0][:3]) == ([("thumb", "pass", 1, 1)], ("ok", "thumb", "down"))
    assert [row[1:] for row in days] == [(4, report["rates"]["pass"])] == [(4, 0.5)]
    assert slices == [(None, 4, 0.5)]
    assert graders[-1] == ("grounded", 0, 0) and ("helpful", 1, 0.25) in graders
    assert [(row[0], row[2]) for row in vetoes] == [("leak", "secret_scan")]
    assert [row[:2] for row in judges] == [
        (name, report["graders"][name]["calls"]["input_tokens"]) for name in ("grounded", "helpful")
    ]
    assert [row[:3] for row in misses] == [("ok", "disposition", "bo")]

    page = (DOCS / "export.md").read_text()
    for name, columns in COLUMNS.items():
        table = pl.read_parquet(graded.folder / "tables" / name)
        assert table.columns == list(columns)
        assert PLANTED_KEY not in str(table.rows())
        assert [column for column in columns if f"`{column}`" not in page] == []
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in graded.folder.glob("t*/**/*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_an_override_that_has_expired_is_undone_in_a_store_and_its_archive(graded):
    graded.run("override", "long", "--to", "pass", *OVERRIDE, "--expires", "2s")
    wait_until(lambda: graded.json("report")["dispositions"]["pass"] == 1)
    graded.run("archive", "kept")
    for options in ((), ("--store", "kept")):
        export_as_reported(graded, *options)
        query = "SELECT disposition, overridden_by FROM decisions WHERE case_id = 'long'"
        assert ask(graded.folder, query) == [[("fail", None)]]


def test_weights_give_the_reports_rate_of_a_sampled_slice(project):
    write_contract(project, CHECKS, sampling={"rate": 0.25})
    texts = [PLANTED_KEY, "word " * 100, "Fine.", "Fine.", "Fine."] * 80
    rows = [output(f"c{n}", t, slices={"language": f"l{n % 2}"}) for n, t in enumerate(texts)]
    project.run("grade", project.write("a.jsonl", rows))
    report = export_as_reported(project, "--slice", "language=l1")
    [[(language, cases, rate)]] = ask(project.folder, QUERIES[1])
    assert (language, rate) == ("l1", pytest.approx(report["rates"]["pass"]))
    assert rate != pytest.approx(report["dispositions"]["pass"] / cases)


def test_a_case_has_one_row_and_what_has_none_is_counted(stream, tmp_path):
    first = case(id="a", slices={"prompt": "v1"})
    old = decision(replace(case(id="old"), received_at=times.from_epoch_ms(1)))
    stream.add("cases", [first, replace(first, slices={"prompt": "v2"}), case(id="waiting")])
    revised, sentinel = decision(first, revision=2), decision(case(id="s"), sentinel=True)
    others = [sentinel, replace(old, policy=PolicyRef("p", "before"))]
    stream.add("dispositions", [decision(first, "fail"), revised, revised, *others])
    query = "SELECT case_id, disposition, slices['prompt'] FROM decisions"
    done = export(stream, tmp_path)
    assert (done.pending, done.in_other_periods, done.removed) == (1, 1, 0)
    assert ask(tmp_path, query) == [[("a", "pass", "v1")]]
    export(stream, tmp_path, Candidate({"prompt": ["v2"]}))
    assert ask(tmp_path, query) == [[("a", "pass", "v2")]]


def test_a_new_export_leaves_no_part_of_the_last(stream, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_PART_BYTES", 1500)
    stream.add("dispositions", [decision(case(id=f"c{n}")) for n in range(9)])
    folder = tmp_path / "it's [a=1]"
    counts = [f"SELECT count(case_key) FROM {name}" for name in COLUMNS]
    export(stream, folder)
    assert len(list(folder.glob("tables/decisions/*"))) > 1
    assert ask(folder, *counts) == [[(9,)], [(9,)], [(0,)], [(0,)]]
    export(stream, folder, Candidate({"language": ["none"]}))
    assert ask(folder, *counts) == [[(0,)]] * 4
    assert sorted(path.name for path in (folder / "tables").iterdir()) == sorted(COLUMNS)


def test_a_folder_of_the_users_own_is_not_replaced(graded):
    (graded.folder / "labels").mkdir()
    graded.write("labels/mine.csv", "id,label")
    assert "Choose another folder" in graded.run("export", ".", exits=2).stderr
    assert (graded.folder / "labels" / "mine.csv").exists()


def test_it_reads_kafka(project, topics):
    write_contract(project, CHECKS)
    project.serve()
    rows = [output("leak", PLANTED_KEY), *(output(f"c{n}") for n in range(20))]
    project.run("send", project.write("a.jsonl", rows))
    topics.wait_for_decisions(21)
    assert export_as_reported(project)["cases"] == 21
