"""Traces of a shop's agent, as real frameworks emitted them against a scripted model."""

import gzip
import json
import random
from pathlib import Path

import pytest

from support.traces import TOOLS, calls, cases_of
from vetoline.api import grade

FOLDER = Path(__file__).parent / "recorded"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def requests_in(name):
    lines = gzip.decompress((FOLDER / f"{name}.jsonl.gz").read_bytes()).splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_turn_is_one_case_with_its_question_answer_calls_session_and_user(name):
    cases = cases_of(requests_in(name))
    assert [
        {
            "trace_id": case.id,
            "input": case.item["question"],
            "output_text": case.sample["output_text"],
            "tools": calls(case),
            "session": case.conversation_id,
            "user": case.source.get("user_id"),
        }
        for case in cases
    ] == list(EXPECTED[name]["turns"].values())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_skipped_check_and_a_forbidden_call_are_vetoed_and_the_rest_pass(name):
    # A check in an earlier turn satisfies `after`.
    vetoed = ("rogue",) if name.endswith("history") else ("skipped", "rogue")
    assert [(d.disposition, d.vetoed) for d in grade(requests_in(name), [TOOLS])] == [
        ("fail", True) if turn in vetoed else ("pass", False) for turn in EXPECTED[name]["turns"]
    ]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_order_of_spans_and_their_repeats_change_no_case(name):
    requests = requests_in(name)
    mixed = random.Random(1).sample(requests * 2, 2 * len(requests))
    assert {c.case_key for c in cases_of(mixed)} == {c.case_key for c in cases_of(requests)}


def test_retrieved_documents_are_the_context_and_the_tools_on_offer_can_be_a_graders():
    requests = requests_in("llamaindex-openinference")
    good = cases_of(requests)[0]
    assert "30 days" in good.item["context"][0]["content"]
    by_offer = {"type": "tool_calls", "name": "valid", "tools": "{{item.tools}}"}
    assert {decision.disposition for decision in grade(requests, [by_offer])} == {"pass"}
