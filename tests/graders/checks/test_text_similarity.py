import sys

import pytest

from support.grading import grade, grader
from vetoline.graders.checks.similarity import METRICS
from vetoline.graders.config import SettingError


def similarity(metric, reference="{{item.answer}}", threshold=0.9):
    settings = {"evaluation_metric": metric, "reference": reference, "pass_threshold": threshold}
    return grader("text_similarity", **settings)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("text", ["The cat sat down", "Котката седна там", "猫が座った"])
def test_the_same_text_passes_and_another_or_none_scores_low(metric, text):
    check = similarity(metric, text)
    assert grade(check, text.upper() + "!").status == "pass"
    assert grade(check, "zzz").score == grade(check, "").score == 0


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("rouge_1", 4 / 5),
        ("rouge_2", 2 / 4),
        ("rouge_3", 1 / 3),
        ("rouge_l", 4 / 5),
        ("gleu", 7 / 14),
        ("bleu", (4 / 5 * 2 / 4 * 1 / 3 * 0.1 / 2) ** 0.25),
        ("meteor", 4 / 5 * (1 - 0.5 * (2 / 4) ** 3)),
    ],
)
def test_scores_follow_their_definitions(metric, score):
    assert grade(similarity(metric, "a b c d e"), "a b c x e").score == pytest.approx(score)


def test_a_score_equal_to_the_threshold_passes_and_zero_is_honoured():
    assert grade(similarity("rouge_1", "a b", 0.5), "a c").status == "pass"
    assert grade(similarity("rouge_1", "a b", 0.51), "a c").evidence["reference"] == "a b"
    assert grade(similarity("rouge_1", "a b", 0), "z").status == "pass"


@pytest.mark.parametrize("answer", [None, "", "a " * 20_000], ids=["null", "empty", "long"])
def test_an_unusable_reference_is_an_error(answer):
    assert grade(similarity("fuzzy_match"), "null", item={"answer": answer}).status == "error"


@pytest.mark.parametrize("threshold", [None, 80])
def test_a_threshold_from_0_to_1_is_needed(threshold):
    with pytest.raises(SettingError, match="pass_threshold"):
        similarity("rouge_1", threshold=threshold)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nltk", None)
    with pytest.raises(SettingError, match=r"vetoline\[text\]"):
        similarity("bleu")
