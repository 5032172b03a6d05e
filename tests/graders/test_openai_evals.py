"""Definitions saved from OpenAI's hosted evals."""

from pathlib import Path

import pytest

from vetoline.graders.config import SettingError
from vetoline.graders.loading import build_graders

COMPARED = {"input": "{{ sample.output_text }}", "reference": "{{ item.answer }}"}
MESSAGES = [
    {
        "type": "message",
        "role": "user",
        "content": {"type": "input_text", "text": "{{item.turns[0].text}} {{sample.output_text}}"},
    }
]
EXACT = {"type": "string_check", "name": "Exact match", "operation": "eq", **COMPARED}
COSINE = {"type": "text_similarity", "evaluation_metric": "cosine", **COMPARED}
SCORE = {"type": "score_model", "model": "o3-mini", "input": MESSAGES, "range": None}
MULTI = {"type": "multi", "graders": {"a": SCORE, "b": COSINE}, "calculate_output": "a * b"}
CRITERIA = [
    EXACT,
    {**COSINE, "evaluation_metric": "fuzzy_match", "pass_threshold": 0.8},
    {**SCORE, "pass_threshold": 0, "sampling_params": {"seed": 1, "top_p": None, "n": 1}},
    {
        "type": "label_model",
        "model": "gpt-4o",
        "input": MESSAGES,
        "labels": ["Positive", "Negative"],
        "passing_labels": ["Positive"],
        "sampling_params": None,
    },
    {
        "type": "python",
        "source": "def grade(sample, item):\n    return 1.0",
        "image_tag": "2025-05-08",
        "pass_threshold": 1,
    },
    MULTI,
]
TURN = {"type": "object", "properties": {"text": {"type": "string"}}}
ITEM = {"type": "object", "properties": {"answer": {}, "turns": {"type": "array", "items": TURN}}}


def created(*criteria, item=ITEM):
    config = {"type": "custom", "item_schema": item, "include_sample_schema": True}
    return {"name": "Support", "data_source_config": config, "testing_criteria": [*criteria]}


def read_back(*criteria, item=ITEM):
    return {
        "object": "eval",
        "id": "eval_1",
        "created_at": 1760000000,
        "metadata": {},
        "data_source_config": {"type": "custom", "schema": {"properties": {"item": item}}},
        "testing_criteria": [{**one, "id": "c-1", "grdr_id": None} for one in criteria],
    }


def load(document, judge_model=None):
    return build_graders(document, Path(), judge_model)


def test_all_six_types_load_the_same_created_read_back_or_alone():
    versions = [one.version for one in load(created(*CRITERIA))]
    assert len(set(versions)) == 6
    assert [one.version for one in load(read_back(*CRITERIA))] == versions
    assert [load(one)[0].version for one in CRITERIA] == versions
    assert [load({"grader": one})[0].version for one in CRITERIA] == versions


def test_missing_and_repeated_names_are_filled():
    nameless = {**EXACT, "name": None}
    document = created(nameless, EXACT, EXACT, {**EXACT, "name": "string_check"})
    names = [one.name for one in load(document)]
    assert names == ["string_check_2", "Exact match", "Exact match_2", "string_check"]


def test_unknown_keys_are_refused_in_our_own_format():
    with pytest.raises(SettingError, match='"id" is not a key'):
        load([{**EXACT, "id": "c-1"}])


def test_a_slip_for_one_of_our_keys_is_refused_in_an_eval_too():
    with pytest.raises(SettingError, match=r'testing_criteria\[0\].*Did you mean "severity"'):
        load(created({**EXACT, "severty": "critical"}))


@pytest.mark.parametrize("shape", [created, read_back])
def test_templates_are_checked_against_the_item_schema(shape):
    slip = {**EXACT, "reference": "{{item.answers}}"}
    with pytest.raises(
        SettingError, match=r'\[0\].reference: .* item.answers. Did you mean "answer"'
    ):
        load(shape(slip))
    inner = {**MULTI, "graders": {"a": SCORE, "b": {**EXACT, "reference": "{{item.turns[0].txt}}"}}}
    with pytest.raises(SettingError, match=r'graders.b.reference: .* Did you mean "text"'):
        load(shape(inner))
    assert load(shape(slip, item={**ITEM, "additionalProperties": True}))
    assert load(shape(slip, item={"type": "object"}))


def test_the_judge_model_replaces_chat_models_and_no_embedding_model():
    *_, score, label, _, multi = load(created(*CRITERIA), "gpt-6-luna")
    assert {one.settings.model for one in (score, label, multi.parts["a"])} == {"gpt-6-luna"}
    assert multi.parts["b"].settings.embedding_model == "text-embedding-3-large"
    assert label.warnings() == []


def test_a_multi_inside_a_multi_is_refused():
    with pytest.raises(SettingError, match="graders.a.type: a multi cannot hold a multi"):
        load({**MULTI, "graders": {"a": MULTI}})
