"""The protocol against a real llama.cpp server. A small model cannot judge, so no verdict counts.

Run it with `-m opt_in` and the base URL in VETOLINE_TEST_JUDGE_URL. The server's context must be
under 16,000.
"""

import os
from types import SimpleNamespace

import pytest

from support.judging import judge, judged

SERVER = SimpleNamespace(url=os.environ.get("VETOLINE_TEST_JUDGE_URL"))

pytestmark = pytest.mark.opt_in


def local(type="label_model", tokens=400, **settings):
    assert SERVER.url, "set VETOLINE_TEST_JUDGE_URL"
    sampling = {"temperature": 0, "max_completion_tokens": tokens}
    return judge(SERVER, type, sampling_params=sampling, timeout_s=150, **settings)


def test_a_label_comes_back_with_its_reason_and_usage():
    grade = judged(local(), "Thank you for waiting.")
    assert grade.label in ("pass", "fail", "abstain"), grade
    assert grade.evidence["reason"]
    assert grade.call.input_tokens > 100
    assert grade.call.output_tokens > 0
    assert grade.call.cost_usd is None


def test_a_score_is_on_the_scale_or_refused():
    grade = judged(local("score_model", pass_threshold=0.5), "Thank you for waiting.")
    assert grade.status != "error" or grade.evidence["code"] == "bad_score", grade
    assert grade.score is None or 0 <= grade.score <= 1


def test_a_reply_cut_off_by_length_is_an_error():
    assert judged(local(tokens=3)).evidence["code"] == "cut_off"


def test_a_prompt_past_the_context_is_refused_once():
    grade = judged(local(), "word " * 20_000)
    assert (grade.evidence["code"], grade.call.requests) == ("request_refused", 1)
