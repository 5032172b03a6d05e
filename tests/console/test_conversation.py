"""Evidence is marked where it is and nowhere else, and layout changes nothing that was said."""

import json

import pytest

from support.grading import PLANTED_KEY, grade, grader, tool
from support.traces import TRACE, agent_trace, cases_of, otlp
from vetoline.console.conversation import ShownConversation
from vetoline.console.marking import Evidence, arranged
from vetoline.graders.masking import Masker
from vetoline.schemas.records import Grade


def laid_out(text, *grades, tools=(), **item):
    case = Masker().value({"item": item, "sample": {"output_text": text, "output_tools": tools}})
    return ShownConversation(case, Evidence(grades), Masker(), whole=False)


def written(text):
    """With each mark in brackets."""
    if text.fields:
        return {name: written(value) for name, value in text.fields}
    return "".join(f"«{p.text}»" if p.kind == "evidence" else p.text for p in text.pieces)


@pytest.mark.parametrize(
    ("type", "settings", "text", "shown"),
    [
        ("regex", {"pattern": "guarante", "expect": "absent"}, "A guarantee", "A «guarante»e"),
        (
            "citations",
            {"pattern": r"\[(\d)\]", "allowed": ["1"]},
            "See [9], not 19 or 9.5.",
            "See [«9»], not 19 or 9.5.",
        ),
        ("secret_scan", {}, f"Use {PLANTED_KEY}.", "Use «[MASKED:openai_key]»."),
        (
            "json_schema",
            {"schema": {"properties": {"action": {"enum": ["ask"]}}}},
            '{"answer": "I shrug.\\nSorry", "action": "shrug"}',
            {"answer": "I shrug.\nSorry", "action": "«shrug»"},
        ),
    ],
)
def test_a_checks_evidence_is_marked(type, settings, text, shown):
    assert written(laid_out(text, grade(grader(type, **settings), text)).output.text) == shown


def test_an_objection_stays_with_its_call_in_the_transcript_and_in_view():
    fine, bad = ({**tool("book", user="li_3668", seat=3, bags=n), "id": "same"} for n in (1, 3))
    graded = grade(
        grader("tool_calls", arguments={"book": {"bags": {"max": 2}}}), tools=[fine, bad]
    )
    chatter = [{"role": "user", "content": "Well?"}] * 6
    calling = [{"role": "assistant", "tool_calls": [call]} for call in (fine, bad)]
    messages = [*chatter, calling[0], *chatter, calling[1], *chatter]
    shown = laid_out("Done.", graded, tools=[fine, bad], messages=messages)

    (call,) = (c for s in shown.stretches if not s.folded for t in s.turns for c in t.calls)
    assert list(call.objections.values()) == ["bags must be at most 2"]
    assert written(call.arguments) == {"user": "li_3668", "seat": "3", "bags": "«3»"}
    assert shown.output.calls == []
    assert sum(len(stretch.turns) for stretch in shown.stretches) == len(messages)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('{"to": "a", "to": "b"}', '{"to": "a", "to": "b"}'),
        (
            '{"n": 7000000000000000001, "x": 1.10, "s": ""}',
            {"n": "7000000000000000001", "x": "1.10", "s": '""'},
        ),
        ('{"ratio": -Infinity}', '{"ratio": -Infinity}'),
        ("[" * 5000, "[" * 5000),
    ],
    ids=["repeated key", "numbers", "not JSON", "deep"],
)
def test_json_is_not_tidied(text, shown):
    assert written(laid_out(text).output.text) == shown


def test_taking_escapes_out_brings_no_secret_to_light():
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in PLANTED_KEY)
    shown = laid_out(f'{{"{escaped}": "{escaped}"}}')
    assert PLANTED_KEY[8:24] not in json.dumps(written(shown.output.text))


@pytest.mark.parametrize("odd", [None, 7, "text", [1], [{}], {"a": 1}, [{"call": 0, "value": []}]])
def test_evidence_of_any_shape_is_shown(odd):
    keys = ("findings", "violations", "errors", "match", "unknown", "reason", "count")
    evidence = dict.fromkeys(keys, odd)
    shown = laid_out("Hi.", Grade("own", "v", "fail", None, None, "major", evidence))
    assert written(shown.output.text) == "Hi."
    assert isinstance(arranged(evidence)[0], str)


def test_a_call_that_a_failed_expression_names_is_marked():
    tools = [tool("search"), tool("book", cards=2)]
    check = grader("expression", expr='sample.output_tools.all(c, c.function.name != "book")')
    shown = laid_out("Done.", grade(check, "Done.", tools=tools), tools=tools)
    assert [list(call.objections) for call in shown.output.calls] == [[], ["expression"]]


def test_a_turns_steps_are_in_order_with_the_offending_call_marked_however_late_it_comes():
    [turn] = cases_of(otlp([one]) for one in agent_trace(TRACE, [*["look"] * 250, "delete"]))
    violation = {"rule": "forbidden", "tool": "delete", "call": 250}
    grade = Grade("tools", "v", "fail", "fail", None, "critical", {"violations": [violation]})
    case = {"item": turn.item, "sample": turn.sample}
    page = ShownConversation(case, Evidence([grade]), Masker(), whole=False)
    marked = [one for stretch in page.stretches for one in stretch.turns if one.has_objection]
    assert [call.name for one in marked for call in one.calls] == ["delete"]
    assert page.output.calls == []
