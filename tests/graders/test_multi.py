"""`multi`, its formula, and `cosine`."""

import json

import pytest

from support.grading import PLANTED_KEY, grade, grader
from support.judge_server import JudgeServer, Reply, failure
from support.judging import answered, judged, request_for
from vetoline.graders.base import Check, IsolatedCheck, Judge
from vetoline.graders.config import SettingError
from vetoline.graders.formula import Formula
from vetoline.graders.loading import masker_for

EXACT = {
    "type": "string_check",
    "input": "{{sample.output_text}}",
    "reference": "{{item.answer}}",
    "operation": "eq",
}
SHORT = {"type": "length", "max": 5}
CODE = {"type": "python", "source": "def grade(sample, item):\n    return item['share']"}


@pytest.fixture(scope="module")
def running():
    with JudgeServer() as server:
        yield server


@pytest.fixture
def server(running):
    running.reset({"reason": "Fair.", "score": 4})
    return running


def multi(formula, pass_threshold=None, **parts):
    return grader("multi", graders=parts, calculate_output=formula, pass_threshold=pass_threshold)


def tone(server, **settings):
    scale = {"type": "score_model", "range": [1, 5], "rubric": "It is kind."}
    return {**scale, "model": "judge-1", "base_url": server.url, **settings}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("2 * a ^ 2", 18),
        ("-a ^ 2", -9),
        ("2 ^ a ^ 2", 512),
        ("(a +\n pass) / 2", 2),
        ("min(a, pass, 2) + max(a) + abs(-1)", 5),
        ("floor(1.5) + ceil(1.5) + sqrt(4) + log(exp(2))", 7),
        ("0.7 + 0.2 + 1e-1", 1),
    ],
)
def test_a_formula_is_arithmetic_with_a_caret_for_power(source, value):
    assert Formula(source, ["a", "pass"]).value({"a": 3, "pass": 1}) == value


@pytest.mark.parametrize(
    "source",
    ["", "b", "a.real", "open(a)", "a if a else 1", "'a'", "a % 2", "True", "-" * 1999 + "a"],
)
def test_anything_else_is_refused_at_load(source):
    with pytest.raises(SettingError, match="calculate_output"):
        Formula(source, ["a"])


@pytest.mark.parametrize("source", ["1 / a", "log(a)", "(a - 1) ^ 0.5", "9 ^ 9 ^ 9 ^ 9"])
def test_a_formula_with_no_value_is_an_error(source):
    assert grade(multi(source, 0, a=SHORT), "Too long.").evidence["code"] == "bad_formula"


def test_a_multi_of_checks_is_a_check():
    one = multi("0.75 * exact + 0.25 * short", 0.75, exact=EXACT, short=SHORT)
    assert isinstance(one, Check)
    right, wrong = (grade(one, text, item={"answer": "Plovdiv"}) for text in ("Plovdiv", "Sofia"))
    assert (right.status, right.score, wrong.status, wrong.score) == ("pass", 0.75, "fail", 0.25)
    assert right.evidence["parts"]["short"]["length"] == 7


def test_a_part_that_errs_is_not_a_zero():
    found = grade(multi("max(exact, short)", 1, exact=EXACT, short=SHORT), "Hi")
    assert (found.status, found.score, found.evidence["part"]) == ("error", None, "exact")


def test_with_no_threshold_only_full_marks_pass():
    one = multi("exact + short", exact=EXACT, short=SHORT)
    assert [grade(one, t, item={"answer": "a"}).status for t in "ab"] == ["pass", "fail"]
    assert "full marks (2)" in one.warnings()[0]


def test_what_a_scan_inside_a_multi_finds_is_masked():
    masker = masker_for([multi("pii", pii={"type": "pii_scan"})])
    assert "ann.lee" not in masker.text("Write to ann.lee@gmail.com")


def test_a_multi_with_code_is_an_isolated_check():
    one = multi("code * short", 0.5, code=CODE, short=SHORT)
    assert isinstance(one, IsolatedCheck)
    assert grade(one, "Hi", item={"share": 0.6}).score == 0.6


def test_code_on_another_scale_cannot_earn_full_marks_by_default():
    one = multi("code", code={**CODE, "pass_threshold": 7})
    assert grade(one, item={"share": 3}).status == "error"
    assert grade(multi("code", 7, code=CODE), item={"share": 3}).status == "fail"


def test_a_parts_type_in_capitals_is_held_to_the_same_rules():
    shouted = multi("code", code={**CODE, "type": "Python"})
    assert grade(shouted, item={"share": 3}).status == "error"
    inner = {"type": "Multi", "graders": {"scan": {"type": "secret_scan"}}}
    with pytest.raises(SettingError, match="cannot hold a multi"):
        multi("inner", inner={**inner, "calculate_output": "scan"})


def test_a_multi_joins_checks_code_and_judges(server):
    one = multi("tone + code + short", 5.5, tone=tone(server), code=CODE, short=SHORT)
    assert isinstance(one, Judge)
    found = judged(one, "Hi", item={"share": 0.5})
    assert (found.status, found.score, found.call.requests) == ("pass", 5.5, 1)
    assert found.evidence["parts"]["tone"] == {"reason": "Fair.", "score": 4}


def test_code_comes_only_from_the_workers_file_and_never_sees_markers(server):
    def with_code(code):
        return multi("tone + code", 1, tone=tone(server), code=code)

    request = request_for(with_code(CODE), item={"share": 1})
    assert "def grade" not in json.dumps(request.question)
    changed = with_code({**CODE, "source": CODE["source"] + " / 2"})
    assert answered([changed], [request])[0].evidence["code"] == "other_version"
    assert request_for(with_code(CODE), PLANTED_KEY, item={"share": 1}).status == "abstain"


def test_a_judge_without_a_score_leaves_the_multi_without_one(server):
    one = multi("max(tone, short)", 1, tone=tone(server), short=SHORT)
    for reply, status in [(failure(400), "error"), ({"score": "abstain"}, "abstain")]:
        server.script = reply
        assert judged(one, "Hi").status == status


def test_a_parts_operational_settings_are_not_in_the_version(server):
    def version(**settings):
        return multi("tone", 3, tone=tone(server, **settings)).version

    assert version() == version(concurrency=3) != version(model="judge-2")


def cosine(server, **settings):
    metric = {"evaluation_metric": "Cosine", "reference": "{{item.answer}}", "pass_threshold": 1}
    return grader("text_similarity", **metric, base_url=server.url, **settings)


def test_cosine_compares_embeddings(server):
    same, other = (judged(cosine(server), text, item={"answer": "ab"}) for text in ("ba", "ac"))
    assert (same.status, same.score, other.status, other.score) == ("pass", 1, "fail", 0.5)
    assert server.requests[0].body == {"model": "text-embedding-3-large", "input": ["ba", "ab"]}
    assert same.call.cost_usd == pytest.approx(13e-6)


@pytest.mark.parametrize("vectors", [[], [[1], [1, 2]], [[0], [1]], ["AAAA", "AAAA"]])
def test_unusable_embeddings_are_an_error(server, vectors):
    server.script = Reply(body={"data": [{"embedding": vector} for vector in vectors]})
    assert judged(cosine(server), item={"answer": "a"}).evidence["code"] == "bad_embeddings"
