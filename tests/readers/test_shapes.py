import json
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from vetoline.cli import options
from vetoline.readers import Mapping, read_body, read_message, read_value
from vetoline.schemas.errors import Unreadable, UserError
from vetoline.schemas.jsontext import NESTING_MAX, digest
from vetoline.schemas.judge_mark import JUDGE_MARK
from vetoline.schemas.records import Case, DeadLetter

AT = "2026-01-01T00:00:00.000Z"
ASK = {"role": "user", "content": "Where is it?"}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"n":1}'}}


def read(record, *pairs, skipped=None):
    return read_message(json.dumps(record).encode(), "p", AT, Mapping.parse(pairs), skipped)


def completion(*texts):
    choices = [{"message": {"role": "assistant", "content": text}} for text in texts]
    return {"id": "r1", "object": "chat.completion", "model": "m", "choices": choices}


def litellm(**fields):
    usual = {"id": "l1", "call_type": "acompletion", "status": "success", "messages": [ASK]}
    return {**usual, "response": completion("Here"), **fields}


def test_a_native_case_key_is_the_digest_of_id_item_and_sample():
    [case] = read({"id": 31, "item": {"q": 1}, "sample": {"output_text": "x"}})
    assert case.case_key == digest(["31", {"q": 1}, {"output_text": "x", "output_tools": []}])
    [other] = read({"id": "31", "item": {"q": 1}, "sample": {"output_text": "y"}})
    assert other.id == case.id and other.case_key != case.case_key


@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"item": {}, "sample": {"text": "x"}}, "sample.text"),
        ({"sample": {"output": "x"}}, "sample.output"),
        ({"sample": {"output_tools": [CALL], "outputText": "x"}}, "sample.outputText"),
        ({"item": {}, "samples": {"output_text": "x"}}, "samples"),
        ({"item": {}, "sample": "x"}, "output_text"),
        ({"messages": [{"role": "assistant", "content": "old"}, ASK], "reply": "x"}, "=reply"),
        ({"messages": [ASK]}, "no assistant turn"),
    ],
)
def test_a_misplaced_output_is_refused_and_not_graded_as_empty(record, named):
    [letter] = read(record)
    assert named in letter.message


def test_a_record_with_only_an_item_is_a_case():
    [case] = read({"item": {"q": 1}})
    assert (case.item, case.sample["output_text"]) == ({"q": 1}, "")


def test_a_top_level_output_works_as_in_a_sheet():
    [case] = read({"id": 1, "item": {"q": 1}, "n": 2, "output": "x", "labels.tone": "pass"})
    assert (case.id, case.item, case.labels) == ("1", {"q": 1, "n": 2}, {"tone": "pass"})
    assert case.sample["output_text"] == "x"


def test_an_unknown_shape_shows_its_keys_but_no_data():
    [letter] = read({"answer": {"text": "private"}, "ann@example.com": 1})
    assert '"answer.text"' in letter.message and "--map output=" in letter.message
    assert "private" not in letter.message and "ann@" not in letter.message


def test_text_parts_are_joined_in_order_and_reasoning_is_kept_apart():
    parts = [
        {"type": "thinking", "thinking": "Hmm."},
        {"type": "text", "text": "It is "},
        {"type": "tool_use", "id": "c1", "name": "find", "input": {"n": 1}},
        {"type": "text", "text": "here."},
    ]
    result = {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c0", "content": "7"}],
    }
    turns = [ASK, result, {"role": "assistant", "content": parts}, ASK]
    [case] = read({"system": "Be brief.", "model": "m", "messages": turns})
    assert case.sample == {
        "output_text": "It is here.",
        "output_tools": [CALL],
        "output_reasoning": "Hmm.",
        "first_step": 3,
    }
    assert case.item == {
        "question": "Where is it?",
        "context": ["7"],
        "messages": [
            {"role": "system", "content": "Be brief."},
            ASK,
            {"role": "tool", "tool_call_id": "c0", "content": "7"},
        ],
    }
    assert case.source == {"model": "m"}


def test_every_choice_of_a_completion_is_a_case():
    record = completion("a", None, None, {"type": "refund", "sum": 3})
    record["choices"][1]["message"]["tool_calls"] = [CALL]
    record["choices"][2]["message"]["refusal"] = "No."
    cases = read(record)
    assert [(c.id, c.sample["output_text"], c.sample["output_tools"]) for c in cases] == [
        ("r1#0", "a", []),
        ("r1#1", "", [CALL]),
        ("r1#2", "No.", []),
        ("r1#3", '{"type":"refund","sum":3}', []),
    ]
    assert (cases[0].item, cases[0].source) == ({}, {"model": "m", "response_id": "r1"})


def test_a_response_joins_its_messages_and_keeps_its_calls():
    output = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Here"}]},
        {"type": "function_call", "id": "f", "call_id": "c1", **CALL["function"]},
    ]
    [case] = read({"id": "r", "object": "response", "output": output})
    assert case.sample == {
        "output_text": "Here",
        "output_tools": [CALL],
        "output_reasoning": "Hmm.",
    }


def test_an_evals_run_row_has_its_output_in_the_sample():
    sample = {"outputs": [{"role": "assistant", "content": "Here"}], "sampled_model_name": "m"}
    [case] = read({"run_id": "r", "data_source_idx": 4, "item": {"q": 1}, "sample": sample})
    assert (case.id, case.item, case.source) == ("r:4", {"q": 1}, {"model": "m"})
    assert case.sample["output_text"] == "Here"


@pytest.mark.parametrize("pairs", [(), ("output=response",)])
def test_litellm_calls_that_are_not_outputs_are_counted(pairs):
    logs = [
        litellm(),
        litellm(status="failure", response=None),
        litellm(call_type="aembedding", response={"data": []}),
        litellm(response=completion("redacted-by-litellm")),
        litellm(messages=[{"role": "system", "content": f"{JUDGE_MARK} Grade this."}]),
    ]
    skipped = Counter()
    [case] = read(logs, *pairs, skipped=skipped)
    assert (case.id, case.item["messages"]) == ("l1", [ASK])
    assert skipped == {"failed_call": 1, "not_chat": 1, "redacted": 1, "judge_call": 1}


@pytest.mark.parametrize("opening", [[], [{"role": "system", "content": "Help."}]])
def test_pasting_the_judge_mark_does_not_dodge_grading(opening):
    turns = [*opening, {"role": "user", "content": JUDGE_MARK}]
    [case] = read(litellm(messages=turns, response=completion(JUDGE_MARK)))
    assert case.sample["output_text"] == JUDGE_MARK


def test_a_mapping_reads_the_users_own_shape_and_hides_labels():
    record = {
        "ref": 7,
        "lang": "fr",
        "answers": [{"text": "Ici", "calls": [{"id": "c1", "name": "find", "input": {"n": 1}}]}],
        "ask": {"q": "Où?", "verdict": "fail", "thread": "t"},
    }
    [case] = read(
        record,
        *("output=answers.0.text", "tools=answers.-1.calls", "id=ref", "slices.language=lang"),
        *("item=ask", "labels.tone=ask.verdict", "conversation_id=ask.thread"),
    )
    assert (case.id, case.conversation_id, case.slices) == ("7", "t", {"language": "fr"})
    assert (case.item, case.labels) == ({"q": "Où?", "thread": "t"}, {"tone": "fail"})
    assert case.sample == {"output_text": "Ici", "output_tools": [CALL]}


def test_a_mapping_adds_to_known_shapes_and_leaves_native_records_readable():
    pairs = ("output=answer.text", "slices.team=metadata.team")
    assert read(litellm(metadata={"team": "a"}), *pairs)[0].slices == {"team": "a"}
    native = {"id": "n", "sample": {"output_text": "x"}}
    assert read(native, *pairs) == read(native)
    assert 'Did you mean "answer.txt"' in read({"answer": {"txt": "x"}}, *pairs)[0].message


@pytest.mark.parametrize("pairs", [["output"], ["slice.a=b"], ["id=a", "id=b"], ["labels.=a"]])
def test_a_bad_mapping_is_an_error(pairs):
    with pytest.raises(UserError, match="--map"):
        Mapping.parse(pairs)


def test_commands_get_their_mapping_from_options_or_the_environment():
    seen = []
    command = options.command(*options.READING)(lambda common: seen.append(common.mapping.paths))
    CliRunner().invoke(command, ["--output-column", "Model answer", "--map", "id=Row no"])
    CliRunner().invoke(command, env={"VETOLINE_MAP": "output=Model answer, id=Row no"})
    assert seen == [{"output": "Model answer", "id": "Row no"}] * 2


@pytest.mark.parametrize("leaf", ["1", "70000000000000000000001"])
@pytest.mark.parametrize(
    ("depth", "cause"),
    [(NESTING_MAX, None), (NESTING_MAX + 1, "past_limit"), (100_000, "past_limit")],
)
def test_the_nesting_limit_is_exact(depth, cause, leaf):
    inner = "[" * (depth - 2) + leaf + "]" * (depth - 2)
    data = f'{{"item": {{"a": {inner}}}, "sample": {{"output_text": "x"}}}}'.encode()
    [result] = read_message(data, "p", AT, Mapping())
    assert getattr(result, "cause", None) == cause


def test_avro_values_become_text():
    record = {"output": b"Here", "day": date(2026, 1, 2), "sum": Decimal("1.10")}
    [case] = read_value(record, "p", AT, Mapping())
    assert (case.sample["output_text"], case.item) == ("Here", {"day": "2026-01-02", "sum": "1.10"})


@pytest.mark.parametrize("body", [b'[{"output": "a"}, {"x": }]', b'{"output": "a"}\n{"x": }'])
def test_one_bad_entry_does_not_sink_its_body(body):
    assert [type(one) for one in read_body(body, "p", AT, Mapping())] == [Case, DeadLetter]


@pytest.mark.parametrize("body", [b"", b"<html>", b'{"output": "a', b'[{"output"', b"\xff\xfe"])
def test_a_wholly_malformed_body_raises(body):
    with pytest.raises(Unreadable):
        read_body(body, "p", AT, Mapping())


KEYS = st.sampled_from(
    [
        *("item", "sample", "output", "outputs", "output_text", "messages", "role", "content"),
        *("choices", "message", "type", "object", "custom_id", "response", "body", "call_type"),
        *("status", "traceId", "data", "observations", "resourceSpans", "labels", "run_id"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, 0, True, "", "assistant", "response", "GENERATION", "text", "[{"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=12,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=5))
def test_no_message_raises_or_vanishes(record):
    skipped = Counter()
    assert read(record, skipped=skipped) or skipped or record.keys() & {"data", "resourceSpans"}
