import asyncio
import json
import re
import stat

import pytest

from support.contracts import contract, output, write_contract
from support.grading import PLANTED_KEY, case, grade, grader
from vetoline.graders.loading import masker_for
from vetoline.graders.masking import Masker
from vetoline.streams.stages.checks import check_cases

CARD, IBAN, SSN = "4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00", "536-90-4399"
ANN, BOB = "ann@shop.example", "bob@shop.example"
SCAN = {"type": "pii_scan", "name": "pii", "severity": "info"}
NOW = "2026-01-01T00:00:00.000Z"


def judge(rubric):
    return {
        "type": "label_model",
        "name": "right",
        "model": "m",
        "input": [{"role": "user", "content": rubric}],
        "labels": ["yes", "no"],
        "passing_labels": ["yes"],
    }


def published(graders, one):
    (plan,), (request,) = asyncio.run(check_cases(contract(graders), [one], NOW))
    return plan, json.dumps(request.question)


def test_cards_ibans_and_national_ids_reach_no_judge_or_review_with_no_scan():
    plan, prompt = published(
        [judge("{{sample.output_text}}")], case(f"{CARD}, {IBAN}, {SSN}, {ANN}")
    )
    masked = f"[MASKED:card], [MASKED:iban], [MASKED:national_id], {ANN}"
    assert masked in prompt
    assert plan.excerpt["sample"]["output_text"] == masked


@pytest.mark.parametrize(
    ("settings", "masked"),
    [
        ({"kinds": ["email"]}, "[MASKED:card], [MASKED:iban]"),
        ({"allow": [CARD]}, f"{CARD}, [MASKED:iban]"),
        ({"unmasked": ["iban"]}, f"[MASKED:card], {IBAN}"),
        ({"kinds": ["iban"], "unmasked": ["iban", "card"]}, f"{CARD}, {IBAN}"),
    ],
)
def test_only_allow_and_unmasked_lift_the_default(settings, masked):
    assert masker_for([grader("pii_scan", **settings)]).text(f"{CARD}, {IBAN}") == masked


@pytest.mark.parametrize(("given", "marker"), [(BOB, "#2]"), (ANN.upper(), "]")])
@pytest.mark.parametrize("right", ["{{item.email}}", ANN])
def test_a_judge_can_tell_the_wrong_address_from_the_right_one(right, given, marker):
    graders = [SCAN, judge(f"Given: {{{{sample.output_text}}}} Right: {right}")]
    plan, prompt = published(graders, case(given, item={"email": ANN}))
    assert re.findall(r"\[MASKED:email(.*?\])", prompt) == [marker, "]"]
    assert plan.excerpt["sample"]["output_text"] == f"[MASKED:email{marker}"


def test_a_marker_that_the_case_has_as_text_stands_for_no_value():
    one = case("[MASKED:card]", item={"card": CARD})
    assert Masker().for_case(one).value(one.item) == {"card": "[MASKED:card#2]"}


def test_numbered_markers_are_not_masked_again():
    text = f"password=Xq29!dfk83Lm and password=Zr71!pwm44Kd {CARD} or 5555555555554444"
    masked = Masker().for_case(case(text)).text(text)
    assert masked.count("#2]") == 2
    assert Masker().text(masked) == masked


def test_masked_slices_and_ids_stay_apart_under_a_key_for_each_log(project):
    write_contract(project, [SCAN])
    rows = [output(who, "Hi.", slices={"to": who}, source={"user_id": who}) for who in (ANN, BOB)]
    project.write("rows.jsonl", rows)

    def markers(store):
        project.run("grade", "rows.jsonl", "--store", store, "--out", "out.jsonl")
        lines = project.lines("out.jsonl")
        assert all(x["case_id"] == x["slices"]["to"] == x["source"]["user_id"] for x in lines)
        return [line["case_id"] for line in lines]

    first = markers("one")
    assert all(re.fullmatch(r"\[MASKED:email#[0-9a-f]{12}\]", marker) for marker in first)
    assert markers("one") == first
    assert len({*first, *markers("two")}) == 4


def test_written_files_are_private_even_if_they_were_not(project):
    write_contract(project, [SCAN])
    labelled = [output(f"c{n}", f"Hi {n}.", labels={"pii": "pass"}) for n in range(3)]
    project.write("rows.jsonl", labelled)
    project.write("out.jsonl", "")
    (project.folder / "out.jsonl").chmod(0o644)
    project.run("grade", "rows.jsonl", "--out", "out.jsonl")
    project.run("grade", "rows.jsonl", "--out", "out.csv")
    project.run("calibrate", "rows.jsonl", "--out", "rows.out")
    project.run("report", "--html", "r.html", "--markdown", "r.md")
    for name in ("out.jsonl", "out.csv", "rows.out", "r.html", "r.md"):
        assert stat.S_IMODE((project.folder / name).stat().st_mode) == 0o600, name


def test_a_python_graders_evidence_is_shown_with_every_run_of_a_masked_value_masked():
    source = """def grade(sample, item):
    text = sample["output_text"]
    digits = item["card"].replace(" ", "")
    return 0, {"why": "too curt", text[20:28].upper(): f"saw {text[30:70]}!", "n": int(digits[:9])}
"""
    evidence = grade(grader("python", source=source), PLANTED_KEY, item={"card": CARD}).evidence
    assert evidence["details"] == {
        "why": "too curt",
        "[MASKED:openai_key]": "saw [MASKED:openai_key]!",
        "n": "[MASKED:card]",
    }
