import asyncio
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.grading import PLANTED_KEY, case, grade, grader
from vetoline.graders.checks import python_pool
from vetoline.graders.config import SettingError
from vetoline.graders.masking import Masker
from vetoline.graders.running import run_check
from vetoline.graders.view import View

# Each case is the statement that the grader runs for it.
OBEYS = """
import os, re, sys, time
def grade(sample, item):
    exec(sample["output_text"])
    return item.get("score", True)
"""
HANG = "re.match('(a+)+$', 'a' * 99 + '!')"


def views(*texts):
    return [View(case(text), Masker()) for text in texts]


def outcomes(check, *batches):
    """For batches that are graded at once, each grade's error code or else its status."""

    async def run():
        try:
            return await asyncio.gather(*(run_check(check, views(*texts)) for texts in batches))
        finally:
            await check.close()

    return [[one.evidence.get("code", one.status) for one in got] for got in asyncio.run(run())]


def returning(expression, **settings):
    source = f"import os\ndef grade(sample, item):\n    return {expression}"
    return grader("python", source=source, **settings)


def test_it_sees_the_item_and_the_parsed_output():
    check = returning("sample['output_json']['n'] / item['n']", pass_threshold=0.5)
    got = [grade(check, f'{{"n": {n}}}', item={"n": 4}) for n in (2, 1)]
    assert [(one.status, one.score) for one in got] == [("pass", 0.5), ("fail", 0.25)]
    assert "KeyError at <source>, line 3" in grade(check, "text").evidence["message"]


def test_without_a_threshold_only_full_marks_pass_and_a_bad_value_is_an_error():
    scores = ["True", "1", "0.99", "False", "4", "None", "'1'", "float('nan')"]
    got = outcomes(grader("python", source=OBEYS), [f"item['score'] = {one}" for one in scores])
    assert got == [["pass", "pass", "fail", "fail", *["bad_result"] * 4]]


def test_a_hang_a_crash_or_an_exit_costs_only_its_own_case(capfd):
    check = grader("python", source=OBEYS, timeout_s=0.5)
    noisy = "print('{}'); os.write(1, b'x'); os.write(2, b'x'); sys.stdin.read()"
    first = [HANG, "", "os._exit(0)", noisy, "os.kill(os.getpid(), 9)", "sys.exit(0)", ""]
    assert outcomes(check, first, ["item['score'] = 0"] * 50) == [
        ["timeout", "pass", "crashed", "pass", "crashed", "grader_raised", "pass"],
        ["fail"] * 50,
    ]
    assert capfd.readouterr() == ("", "")


def test_repeated_hangs_fail_fast():
    check = grader("python", source=OBEYS, timeout_s=0.05, processes=1)
    assert outcomes(check, [HANG] * 500) == [["timeout"] * 5 + ["paused"] * 495]


def test_after_a_pause_one_case_probes_and_its_answer_ends_the_pause():
    now = 0
    breaker = python_pool.HangBreaker(lambda: now)
    for _ in range(python_pool.HANGS_MAX):
        breaker.hung(breaker.admit())
    now = python_pool.PAUSE_S
    breaker.admit()
    with pytest.raises(Exception, match="in a row"):
        breaker.admit()
    breaker.answered()
    assert breaker.admit() == breaker.admit()


def test_code_that_raises_as_it_loads_gives_errors():
    check = grader("python", source="1 / 0\ndef grade(sample, item): return 1")
    assert outcomes(check, [""] * 200) == [["load_failed"] * 200]


def test_keys_are_passed_on_only_when_asked_for(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    has_key = "'OPENAI_API_KEY' in os.environ"
    assert grade(returning(has_key)).status == "fail"
    assert grade(returning(has_key, env=["OPENAI_API_KEY"])).status == "pass"


@pytest.mark.parametrize(
    "result", ["int(sample['output_text'][9:40])", "0, sample['output_text'][9:40]"]
)
def test_what_the_code_says_shows_no_part_of_a_secret(result):
    assert PLANTED_KEY[10:30] not in str(grade(returning(result), PLANTED_KEY).evidence)
    assert "plain words" in str(grade(returning(result), "just some plain words").evidence)


@pytest.mark.parametrize("path", ["rules.refund:ok", "rules.refund.ok", "rules/refund.py:ok"])
def test_a_function_runs_as_the_code_of_its_version(path, tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/refund.py").write_text(
        "from .limits import MAX\nasync def ok(sample: dict, item: dict) -> bool: return MAX > 5"
    )
    checks = []
    for limit in (9, 1):
        (tmp_path / "rules/limits.py").write_text(f"MAX = {limit}")
        checks.append(grader("python", tmp_path, function=path))
    assert [grade(check).status for check in checks] == ["pass", "fail"]
    assert checks[0].version != checks[1].version


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either"),
        ({"source": "def grade(:"}, "line 1"),
        ({"source": "def grades(sample, item): ..."}, "does not define grade"),
        ({"source": "import not_installed\ndef grade(s, i): ..."}, "not_installed"),
        ({"source": "{{item.code}}"}, "does not define grade"),
        ({"function": "absent:ok"}, "no absent.py"),
    ],
)
def test_broken_code_stops_the_load(settings, message):
    with pytest.raises(SettingError, match=message):
        grader("python", **settings)


def test_children_end_when_their_parent_is_killed(tmp_path):
    started = tmp_path / "started"
    text = f"open({str(started)!r}, 'w').close(); {HANG}"
    script = f"from support.grading import *; grade(grader('python', source={OBEYS!r}), {text!r})"
    parent = subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    try:
        wait_until(started.exists)
        children = psutil.Process(parent.pid).children(recursive=True)
    finally:
        parent.kill()
        parent.wait()
    assert children
    wait_until(lambda: all(map(has_ended, children)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("score", ["inf", "nan"])
def test_a_function_object_whose_score_is_not_finite_is_an_error(score):
    check = grader("python", function=lambda output: float(score), pass_threshold=5)
    assert grade(check).evidence["code"] == "bad_result"
