import json
from datetime import date

import pytest

from support.grading import PLANTED_KEY
from vetoline.graders.masking import Masker
from vetoline.graders.masking.evidence import TEXT_CHARS_MAX, TOTAL_CHARS_MAX, publishable

MASKER = Masker()


def nested(leaf, width, depth):
    return leaf if depth == 0 else [nested(leaf, width, depth - 1)] * width


def test_small_evidence_is_unchanged():
    evidence = {"path": ["a", 0], "found": 7000000000000000001, "ok": False, "near": None}
    assert publishable(evidence, MASKER) == evidence


def test_a_secret_across_the_cut_is_masked_not_halved():
    lead = "." * (TEXT_CHARS_MAX - 25)
    assert publishable(lead + PLANTED_KEY, MASKER) == f"{lead}[MASKED:openai_key]"


def test_each_cut_says_what_it_left_out():
    assert publishable("a" * 2_005, MASKER).endswith("a… (5 more characters)")
    assert publishable(tuple(range(60)), MASKER) == [*range(50), "… (10 more)"]


@pytest.mark.parametrize(
    "value",
    [
        nested("a" * 3_000, 20, 2),
        nested(10**3_000, 10, 2),
        nested(0.1234567890123456, 40, 3),
        nested([], 2, 17),
        nested("a", 1, 600),
        {f"{'k' * 3_000}{number}": "v" * 3_000 for number in range(100)},
    ],
    ids=["texts", "integers", "floats", "bushy", "deep", "keys"],
)
def test_any_value_is_bounded(value):
    published = json.dumps(publishable(value, MASKER), ensure_ascii=False)
    assert len(published) < TOTAL_CHARS_MAX + 3 * TEXT_CHARS_MAX


def test_keys_that_are_cut_alike_keep_their_entries():
    long = "k" * TEXT_CHARS_MAX
    assert list(publishable({long + "a": 1, long + "b": 2}, MASKER).values()) == [1, 2]


def test_what_is_not_json_becomes_masked_text():
    published = publishable({1: {PLANTED_KEY}, "on": date(2026, 1, 2)}, MASKER)
    assert published == {"1": "{'[MASKED:openai_key]'}", "on": "2026-01-02"}
