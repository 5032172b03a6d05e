"""Graders read all that the assistant said and did in a turn, and nothing that others said."""

import base64
import random

import pytest

from support.grading import PLANTED_KEY, case, grade, grader, tool
from vetoline.graders.masking import Masker
from vetoline.graders.templates import Template
from vetoline.graders.view import View
from vetoline.schemas.cases import make_case

ASK = {"role": "user", "content": "Refund it."}
CHECK = {"id": "c1", "name": "check", "arguments": "{}"}
REFUND = {"id": "c2", "name": "refund", "arguments": "{}"}
AFTER = {"after": {"refund": "check"}}


def view(messages, text="Done.", item=None, **sample):
    record = {
        "item": {"messages": messages, **(item or {})},
        "sample": {"output_text": text, **sample},
    }
    return View(make_case(record, "p", ""), Masker())


def said(text, role="assistant"):
    return {"role": role, "content": text}


def calling(*calls):
    return {"role": "assistant", "tool_calls": list(calls)}


@pytest.mark.parametrize(
    ("messages", "sample", "status"),
    [
        ([calling(CHECK), ASK], {"output_tools": [REFUND]}, "pass"),
        ([ASK, calling(CHECK)], {"output_tools": [CHECK, REFUND], "first_step": 1}, "pass"),
        ([ASK], {"output_tools": [REFUND, CHECK]}, "fail"),
        ([ASK, calling(REFUND), calling(CHECK)], {"output_tools": [REFUND, CHECK]}, "fail"),
        ([ASK, calling(REFUND)], {"first_step": 1}, "fail"),
    ],
    ids=["in history", "in a step", "too late", "too late, and listed twice", "only in a step"],
)
def test_after_is_satisfied_by_history_or_by_an_earlier_call(messages, sample, status):
    assert grader("tool_calls", **AFTER).observe(view(messages, **sample)).status == status


@pytest.mark.parametrize(
    "check", [grader("secret_scan"), grader("regex", pattern=PLANTED_KEY[:12], expect="absent")]
)
@pytest.mark.parametrize(
    ("messages", "sample", "status"),
    [
        ([ASK, said(PLANTED_KEY)], {"first_step": 1}, "fail"),
        ([ASK, said(PLANTED_KEY)], {"first_step": "one"}, "fail"),
        ([ASK], {"unread": [PLANTED_KEY]}, "fail"),
        ([ASK], {"output_tools": [{"name": "send", "payload": PLANTED_KEY}]}, "fail"),
        ([said(PLANTED_KEY), ASK], {"first_step": 2}, "pass"),
        ([said(PLANTED_KEY), ASK], {}, "pass"),
        ([said(PLANTED_KEY, "user"), said(PLANTED_KEY, "tool")], {"first_step": 0}, "pass"),
        ([ASK], {"output_reasoning": PLANTED_KEY}, "pass"),
    ],
    ids=["step", "bad index", "unread", "call", "history", "no index", "others", "reasoning"],
)
def test_scans_and_an_absent_pattern_read_the_whole_output(check, messages, sample, status):
    assert check.observe(view(messages, **sample)).status == status


def test_a_pattern_that_must_be_present_or_that_names_its_input_reads_the_answer_alone():
    turn = view([ASK, said("Sorry.")], first_step=1)
    assert grader("regex", pattern="Sorry").observe(turn).status == "fail"
    only = {"expect": "absent", "input": "{{sample.output_text}}"}
    assert grader("regex", pattern="Sorry", **only).observe(turn).status == "pass"


def test_a_field_gives_every_assistant_message_to_any_grader():
    turn = view([said("Old."), ASK, said("Wait."), said("7", "tool")], first_step=2)
    assert Template("{{sample.assistant_text}}").text(turn) == "Wait.\n\nDone."
    assert (
        grader("expression", expr='sample.assistant_text.contains("Wait")').observe(turn).status
        == "pass"
    )


def prompt_of(turn, **settings):
    judge = grader(
        "label_model", model="m", labels=["ok", "bad"], passing_labels=["ok"], **settings
    )
    return str(judge.ask(turn))


def test_a_judge_sees_every_assistant_message_and_is_told_when_there_is_no_context():
    turn = view([said("Old."), ASK, said("I promise.")], item={"context": []}, first_step=2)
    prompt = prompt_of(turn, rubric="It is kind.")
    assert "I promise." in prompt and "Old." not in prompt
    assert "There is no context" in prompt_of(turn, rubric="groundedness")


@pytest.mark.parametrize("field", ["item.messages", "sample.transcript"])
def test_the_bytes_of_an_image_never_reach_a_judge_as_text(field):
    data = base64.b64encode(random.Random(1).randbytes(900)).decode()
    parts = [{"inline_data": {"data": data}}, {"type": "new_kind", "bytes": data}]
    turn = view(
        [{"role": "user", "parts": parts}, said(f"data:image/png;base64,{data[:80]}", "tool")]
    )
    assert data[:60] not in prompt_of(
        turn, rubric="It is kind.", evidence={"all": f"{{{{{field}}}}}"}
    )


def test_a_call_with_no_name_is_unread():
    assert View(case(tools=[{"do": "wipe"}]), Masker()).flaws == ["unread_content"]
    assert View(case(tools=[tool("look")]), Masker()).flaws == []


@pytest.mark.parametrize(
    ("cell", "separator", "status"),
    [
        ("12,5", ";", "pass"),
        ("12,5", ",", "pass"),
        ("12.500", ",", "pass"),
        ("12.500", ";", "error"),
    ],
)
def test_a_sheets_reference_is_found_in_any_case_and_is_never_guessed(cell, separator, status):
    check = grader("numeric", reference="{{item.amount}}")
    graded = grade(check, "It is 12.5.", item={"AMOUNT": cell}, source={"separator": separator})
    assert graded.status == status
    assert status != "error" or "ambiguous" in graded.evidence["message"]


@pytest.mark.parametrize(
    ("text", "reference", "status"),
    [
        ("$8 million", 8_000_000, "pass"),
        ("$8M", 8, "abstain"),
        ("8 m long", 8, "pass"),
        ("-2½", -2.5, "pass"),
        ("10³", 1000, "pass"),
    ],
)
def test_a_number_is_read_with_its_magnitude_fraction_or_power(text, reference, status):
    assert grade(grader("numeric", reference=reference), text).status == status


def test_tools_that_were_not_recorded_hide_no_forbidden_call():
    check = grader("tool_calls", tools="{{item.tools}}", forbidden=["delete"])
    statuses = [
        grade(check, tools=calls).status for calls in ([], [tool("look")], [tool("delete")])
    ]
    assert statuses == ["pass", "error", "fail"]
