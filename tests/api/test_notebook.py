"""Tables, functions and loaded contracts go in, and a table comes out."""

import asyncio
import gc
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest

from support.commands import wait_until
from support.grading import PLANTED_KEY
from support.judge_server import JudgeServer
from vetoline.api import UserError, grade, grade_async, load_contract

SHORT = [{"type": "length", "name": "short", "max": 6}]
ROWS = {"id": ["a", "b", "c"], "output": ["fine", "far too long", "fine"]}


def outcomes(decisions):
    return [(decision.case_id, decision.disposition) for decision in decisions]


def dispositions(decisions):
    return [decision.disposition for decision in decisions]


@pytest.mark.parametrize(
    "table", [pd.DataFrame(ROWS), pd.DataFrame(ROWS).set_index("id"), pl.DataFrame(ROWS)]
)
def test_a_tables_rows_are_graded_and_not_its_column_names(table):
    expected = [("a", "pass"), ("b", "fail"), ("c", "pass")]
    assert outcomes(grade(table, SHORT)) == expected
    assert outcomes(asyncio.run(grade_async(table, SHORT))) == expected
    assert dispositions(grade(table["output"], SHORT)) == ["pass", "fail", "pass"]


@pytest.mark.parametrize("as_given", [str, lambda path: path])
def test_a_path_is_read(tmp_path, as_given):
    pd.DataFrame(ROWS).rename(columns={"output": "answer"}).to_csv(path := tmp_path / "a.csv")
    decisions = grade(as_given(path), SHORT, map={"output": "answer"})
    assert outcomes(decisions) == [("a", "pass"), ("b", "fail"), ("c", "pass")]


def test_a_gap_is_null_and_an_array_is_a_list():
    items = []
    table = pd.DataFrame(
        {"output": ["fine"], "n": [np.nan], "at": [pd.NaT], "tags": [np.array(["x", "y"])]}
    )
    grade(table, [lambda item: items.append(item) is None])
    assert items == [{"n": None, "at": None, "tags": ["x", "y"]}]


def test_a_missing_output_is_graded_as_a_null_and_not_as_the_text_nan():
    [gap] = grade(pd.DataFrame({"output": [np.nan]}), SHORT)
    [null] = grade([{"output": None}], SHORT)
    assert gap.empty_output
    assert gap.id == null.id


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ("answers.jsonl", "names no file"),
        ("long " * 2000, "names no file"),
        (b"fine", "Put a single output"),
        ({"output": "fine"}, "Put a single output"),
        (io.StringIO("fine"), "Give its path"),
        (pl.LazyFrame(ROWS), "is a LazyFrame"),
        (pd.DataFrame({"answer": ["fine"]}), 'Its keys are "answer"'),
        (pd.DataFrame([["fine", "far too long"]], columns=["output"] * 2), "the same name"),
    ],
    ids=lambda given: type(given).__name__,
)
def test_what_is_not_a_list_of_outputs_is_refused(outputs, message):
    with pytest.raises(UserError, match=message):
        grade(outputs, SHORT)


def test_a_mapped_column_that_no_row_has_is_refused():
    with pytest.raises(UserError, match='no output has "lang"'):
        grade(pd.DataFrame(ROWS), SHORT, map={"slices.language": "lang"})


def test_neither_library_is_loaded_unless_it_is_used():
    code = f"import sys, vetoline.api as v; v.grade(['a'], {SHORT}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "polars"} & set(loaded)


def test_a_function_with_no_source_file_is_a_grader():
    cell = {"banned": "sorry"}
    exec("async def firm(output): return banned not in output, {'word': banned}", cell)
    good, bad = grade(["No.", "I am sorry."], [{"function": cell["firm"], "severity": "critical"}])
    assert (good.disposition, bad.vetoed, bad.grades[0].grader) == ("pass", True, "firm")
    assert bad.grades[0].evidence["details"] == {"word": "sorry"}


@pytest.mark.parametrize(
    "function", [lambda output: 1 / 0, lambda output: None, lambda output: "no", lambda output: 7]
)
def test_a_function_that_gives_no_verdict_passes_nothing(function):
    assert dispositions(grade(["fine"], function)) == ["incomplete"]


@pytest.mark.parametrize("function", [lambda row: True, lambda output, x: True, lambda: True, len])
def test_a_parameter_is_never_guessed(function):
    with pytest.raises(UserError, match=r'graders\[0\].function.*"output", "sample"'):
        grade(["fine"], [function])


def test_a_function_cannot_change_what_the_next_one_sees():
    def takes(item):
        return item.pop("n") == 1

    grade([{"output": "fine", "n": 1}], [takes, {"function": takes, "name": "b"}]).assert_passed()


def test_closures_that_differ_do_not_share_a_version():
    def version_at(limit):
        return grade(["fine"], [lambda output: len(output) < limit])[0].grades[0].version

    assert version_at(3) != version_at(30)


def test_a_loaded_contract_serves_calls_in_turn_and_at_once_and_then_ends_its_processes():
    source = "import time\ndef grade(sample, item):\n    time.sleep(0.02)\n    return True"
    before = set(psutil.Process().children())

    async def together(contract):
        return await asyncio.gather(*(grade_async(["Thanks."] * n, contract) for n in (1, 20)))

    with JudgeServer() as server:
        judge = {"rubric": "It is polite.", "model": "judge-1", "base_url": server.url}
        contract = load_contract(
            [{"type": "python", "source": source}, {"type": "label_model", "name": "j", **judge}]
        )
        for decisions in (grade(["Thanks."], contract), *asyncio.run(together(contract))):
            decisions.assert_passed()
    with pytest.raises(UserError, match="Give them to load_contract"):
        grade(["Thanks."], contract, {"policyId": "p"})
    assert set(psutil.Process().children()) - before
    del contract
    gc.collect()
    wait_until(lambda: not set(psutil.Process().children()) - before)


def test_the_result_is_a_list_and_a_table():
    decisions = grade(pd.DataFrame({**ROWS, "slices.language": ["en", "fi", None]}), SHORT)
    assert isinstance(decisions, list)
    for table in (decisions.to_pandas(), decisions.to_polars()):
        assert list(table["case_id"]) == ["a", "b", "c"]
        assert list(table["short.status"]) == ["pass", "fail", "pass"]
        assert list(table["slices.language"])[:2] == ["en", "fi"]


def test_a_notebook_shows_failures_first_and_escapes_them():
    shown = grade(["fine"] * 30 + [{"id": "<b>", "output": "far too long"}], SHORT)._repr_html_()
    assert "31 cases: 30 pass, 1 fail." in shown
    assert "</th></tr><tr><td>&lt;b&gt;</td><td>fail</td>" in shown
    assert "And 11 more" in shown


def test_the_assertion_explains_vetoes_first_and_shows_no_secret():
    outputs = ["fine", *["far too long"] * 11, {"id": "leak", "output": PLANTED_KEY}]
    with pytest.raises(AssertionError) as raised:
        grade(outputs, [{"type": "secret_scan", "name": "secrets"}, *SHORT]).assert_passed()
    lines = str(raised.value).splitlines()
    assert (lines[0], lines[-1]) == ("13 cases: 1 pass, 12 fail.", "And 2 more.")
    assert lines[1].startswith("leak: fail")
    assert lines[2].startswith("  secrets: fail {")
    assert PLANTED_KEY not in str(raised.value)


def test_the_assertion_does_not_hold_of_nothing_or_of_a_broken_grader():
    with pytest.raises(AssertionError, match="No case was graded"):
        grade(pd.DataFrame({"output": []}), SHORT).assert_passed()
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        grade(["fine"], [lambda output: 1 / 0]).assert_passed()
