import json
import random
from collections import Counter

import pytest

from support.contracts import CHECKS, JUDGES, output, write_contract
from support.gating import Release
from support.grading import PLANTED_KEY, case, grade, grader
from support.judge_server import JudgeServer, Reply, failure, verdict
from support.modelling import decision
from support.planted_failures import MODES, planted
from vetoline.analytics.summary import Count
from vetoline.quality.failures.clustering import clusters_in
from vetoline.quality.failures.modes import FailedCase, Traffic, modes_of
from vetoline.quality.failures.reasons import groups_in
from vetoline.quality.failures.symptoms import CaseSymptom, symptoms_of
from vetoline.schemas.errors import UserError


@pytest.mark.parametrize(("count", "seed"), [(60, 1), (400, 2), (400, 3), (5000, 4)])
def test_planted_modes_are_found_whatever_their_wording(count, seed):
    truth, reasons = zip(*planted(count, seed), strict=True)
    top = sorted((one.members for one in clusters_in(reasons)), key=len)[-len(MODES) :]
    kinds = [Counter(truth[index] for index in members) for members in top]
    held = sum(map(len, top))
    assert held >= 0.8 * count
    assert sum(max(kind.values()) for kind in kinds) >= 0.9 * held
    assert not any(None in kind for kind in kinds)


def test_words_that_every_reason_has_do_not_merge_the_modes():
    opening = "Having carefully compared the transcript with the company's published guidelines: "
    pairs = [(mode, opening + reason) for mode, reason in planted(400, 5) if mode]
    clusters = clusters_in([reason for _, reason in pairs])
    kinds = [{pairs[index][0] for index in one.members} for one in clusters]
    assert {len(kind) for kind in kinds} == {1}
    assert set().union(*kinds) == set(MODES)
    assert len(kinds) <= len(MODES) + 2


def test_reasons_that_are_all_alike_are_one_mode():
    [cluster] = clusters_in([f"The total is off by {n}." for n in range(30)])
    assert (cluster.words, len(cluster.members)) == (["total"], 30)


def test_the_order_of_the_reasons_changes_nothing():
    def grouped(reasons):
        return sorted([reasons[n] for n in one.members] for one in clusters_in(reasons))

    reasons = [reason for _, reason in planted(2500)]
    assert grouped(reasons) == grouped(random.Random(0).sample(reasons, len(reasons)))


@pytest.mark.parametrize("reasons", [["It is rude."], ["", "7", "the"], ["Rude.", "Wrong total."]])
def test_reasons_with_nothing_in_common_make_no_mode(reasons):
    assert clusters_in(reasons) == []


def test_bare_verdicts_and_corrections_group_by_the_kind_of_fact_and_not_by_topic():
    facts = {
        "gives a wrong date": ["The bridge opened in 1932.", "Tea came on June 4."],
        "gives a wrong number": ["The tower has 412 steps.", "Spiders have 8 legs."],
        "gives a wrong name or place": ["The bridge is in Porto.", "The tower is by Eiffel."],
        "the grader gives a verdict, but no reason": ["", " "],
    }
    pairs = [(t, f"No, the answer is incorrect. {one}") for t, own in facts.items() for one in own]
    pairs += [("rude", f"Wrong. {one}") for one in MODES["rude"] * 8]
    groups = groups_in([reason for _, reason in pairs], None)
    kinds = {one.title: {pairs[index][0] for index in one.members} for one in groups}
    assert all(kinds.pop(title) == {title} for title in facts)
    assert [*kinds.values()] == [{"rude"}] * len(kinds)
    assert not any(title.startswith("Wrong.") for title in kinds)


def test_a_tool_rules_symptom_says_what_to_change():
    check = grader("tool_calls", after={"refund": ["look_up"]}, counts={"refund": {"max": 1}})
    call = {"type": "function", "function": {"name": "refund", "arguments": "{}"}}
    one = grade(check, "Done.", tools=[call, call])
    assert {symptom.text for symptom in symptoms_of(decision(case(), "fail", grades=[one]))} == {
        "calls refund before look_up",
        "calls refund too often",
    }


def test_embeddings_join_languages_and_a_judge_writes_the_titles(project, judge):
    meanings = {"Rude tone.": 0, "Töykeä sävy.": 0, "Bad sum.": 1, "Summe falsch.": 1}

    def script(request):
        if "input" in request.body:
            rows = [[1 - meanings[one], meanings[one]] for one in request.body["input"]]
            return Reply(body={"data": [{"embedding": row} for row in rows]})
        if request.body["model"] == "writer":
            is_tone = "Rude" in request.text
            return verdict("titled", f"Is rude {PLANTED_KEY}") if is_tone else failure(400)
        return verdict("fail", next(one for one in meanings if one in request.text))

    def failures(*args):
        return json.loads(release.run("failures", "--json", *args).stdout)

    judge.script, release = script, Release(project)
    release.grade([output(str(n), f"{n} {t}") for n, t in enumerate([*meanings] * 3)], JUDGES[:1])
    judge.reset(script)
    assert (len(failures()["modes"]), judge.requests) == (4, [])
    found = failures("--embeddings", "e", "--titles", "writer")
    assert [(mode["title"], mode["count"]) for mode in found["modes"]] == [
        ("grounded: Bad sum.", 6),
        ("grounded: Is rude [MASKED:openai_key]", 6),
    ]
    assert (found["judges"]["requests"], len(found["warnings"])) == (3, 1)
    for reply in (Reply(body={"data": [{"embedding": [1]}]}), Reply(body=b"<html>"), failure(401)):
        judge.script = reply
        with pytest.raises(UserError, match="--embeddings"):
            failures("--embeddings", "e")


ITEMS = {"properties": {"items": {"items": {"type": "integer"}}}}


@pytest.mark.parametrize(
    ("kind", "settings", "texts", "expected"),
    [
        ("length", {"min": 3, "max": 5}, ["too long", "far too long"], "is too long"),
        ("length", {"min": 3, "max": 5}, ["a", "ab"], "is too short"),
        ("regex", {"pattern": r"\d+", "expect": "absent"}, ["1", "a 22"], r"matches \d+"),
        ("json_schema", {"schema": {}}, ["{", "no"], "not JSON"),
        (
            "json_schema",
            {"schema": ITEMS},
            ['{"items": ["a"]}', '{"items": [1, "b"]}'],
            "$.items[*]",
        ),
        ("tool_calls", {"required": ["look_up"]}, ["a", "b"], "does not call look_up"),
        ("string_check", {"operation": "eq", "reference": "x"}, ["a", "b"], "fails"),
    ],
)
def test_a_checks_symptom_leaves_out_the_cases_own_values(kind, settings, texts, expected):
    grades = [grade(grader(kind, **settings), text) for text in texts]
    [first], [second] = (symptoms_of(decision(case(), "fail", grades=[one])) for one in grades)
    assert first == second
    assert first.text.startswith(expected)


def test_a_judges_failure_with_no_reason_is_in_no_mode():
    assert modes_of([FailedCase.of(decision(case(id="a"), "fail"))], None) == ([], ["a"])


def test_shares_are_weighted_and_a_trend_or_slice_is_named_only_when_clear():
    def failed(text, count, probability, at, language):
        facts = False, probability, at, {"language": language}, [CaseSymptom("g", text)]
        return [FailedCase(f"{text}{at}{n}", *facts, f"{text}{at}{n}") for n in range(count)]

    cases = failed("new", 40, 0.5, "3", "fi")
    cases += failed("old", 22, 1, "1", "fi") + failed("old", 28, 1, "3", "en")
    half = Count(250, 500)
    by_slice = {("language", "fi"): half, ("language", "en"): half}
    (old, new), _ = modes_of(cases, Traffic(Count(500, 1000), Count(90, 130), by_slice, "2", half))
    assert (new.count, new.share) == (40, pytest.approx(80 / 130))
    assert (new.trend.direction, new.trend.earlier, new.trend.later) == ("rising", 0, 0.16)
    assert [(one.slice, one.rate) for one in new.slices] == [("language=fi", 0.16)]
    assert (old.trend.direction, old.slices) == ("unclear", [])
    assert modes_of(cases, None)[0][0].share is None


def test_the_command_accounts_for_every_failing_case(project):
    reasons = {f"r{n}": text for n, text in enumerate(MODES["rude"] * 3)} | {"odd": "It rhymes."}

    def script(request):
        said = [text for name, text in reasons.items() if f"Answer {name}." in request.text]
        return verdict("fail", said[0]) if said else None

    write_contract(project, [*CHECKS, JUDGES[1]])
    rows = [output(name, slices={"language": "fi"}) for name in reasons]
    rows += [output(f"ok{n}", slices={"language": "en"}) for n in range(20)]
    rows += [output("both", f"{PLANTED_KEY} {'word ' * 99}"), output("long", "word " * 99)]
    with JudgeServer(script) as server:
        project.use_judge(server)
        project.run("grade", project.write("a.jsonl", [*rows, output("empty", "")]))
    found = project.json("failures")
    rude, long, leak = found["modes"]
    assert (found["failed"], found["review"], found["ungrouped"]) == (15, 1, ["odd"])
    assert sorted(rude["case_ids"]) == sorted(reasons.keys() - {"odd"})
    assert "tone" in rude["words"] and rude["slices"][0]["slice"] == "language=fi"
    assert (long["title"], long["case_ids"]) == ("brevity: is too long", ["both", "long"])
    assert (leak["vetoed"], leak["case_ids"]) == (1, ["both"])

    shown = project.run("failures", "--markdown", "f.md", "--html", "f.html").stdout
    for text in (shown, *((project.folder / name).read_text() for name in ("f.md", "f.html"))):
        assert "15 of 36 cases failed, in 3 modes." in text
        assert "In no mode: 1 failing case" in text
        assert PLANTED_KEY not in text
    assert "0 of 20 cases" in project.run("failures", "--slice", "language=en").stdout
    assert project.json("failures", "--slice", "language=de")["modes"] == []
