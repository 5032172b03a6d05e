from pathlib import Path

import pytest

from support.labelled import JUDGE, WORDS
from vetoline.graders.human_labels import BadLabel, LabelReader
from vetoline.graders.loading import build_graders
from vetoline.graders.masking import Masker

TOXIC = {**JUDGE, "name": "toxic", "labels": ["yes", "no"], "passing_labels": ["no"]}
READER = LabelReader(build_graders([WORDS, TOXIC], Path()), Masker(), ignored=["Other"])


@pytest.mark.parametrize(
    ("given", "label"),
    [
        *((value, "pass") for value in ("pass", " Yes", "TRUE", "1", 1, 1.0, True)),
        *((value, "fail") for value in ("FAIL", "no", "False", "0", 0, False)),
        (["pass", "fail", "fail"], "fail"),
        ('["pass", "pass", "fail"]', "pass"),
        (["pass", "fail"], None),
        ([{"label": "pass", "by": "lead"}, {"label": "fail", "by": "lead"}], "fail"),
    ],
)
def test_a_label_is_read_as_it_was_meant(given, label):
    assert READER.read({"Words": given})["words"].label == label


@pytest.mark.parametrize("labels", [{"words": ""}, {"words": None}, {"words": []}, {"other": "?"}])
def test_an_empty_or_ignored_label_is_no_label(labels):
    assert READER.read(labels) == {}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"word": "pass"}, 'Did you mean "words"'),
        ({"words": 2}, "not a verdict"),
        ({"words": {"verdict": "pass"}}, 'has no "label"'),
        ({"words": {"score": "NaN"}}, "Write a number"),
        ({"words": {"label": "pass", "cause": "fate"}}, "ambiguous_rubric"),
        ({"toxic": "yes"}, "the other way round"),
    ],
)
def test_what_cannot_be_understood_is_not_guessed(labels, message):
    with pytest.raises(BadLabel, match=message):
        READER.read(labels)
