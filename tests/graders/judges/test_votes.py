"""Repeats, and comparisons in both orders."""

import pytest

from support.judge_server import JudgeServer, failure, in_turn, verdict
from support.judging import judge, judged


@pytest.fixture(scope="module")
def server():
    with JudgeServer() as server:
        yield server


@pytest.mark.parametrize(
    ("vote", "replies", "status"),
    [
        ("majority", "pass fail pass", "pass"),
        ("majority", "fail error fail", "fail"),
        ("majority", "pass fail", "abstain"),
        ("majority", "pass abstain abstain", "abstain"),
        ("majority", "pass fail error", "error"),
        ("majority", "pass error error", "error"),
        ("unanimous", "pass pass pass", "pass"),
        ("unanimous", "pass pass fail", "abstain"),
        ("unanimous", "pass pass error", "error"),
        ("unanimous", "pass fail error", "abstain"),
    ],
)
def test_an_error_is_never_a_vote(server, vote, replies, status):
    words = replies.split()
    server.reset(in_turn(*(failure(400) if w == "error" else verdict(w) for w in words)))
    grade = judged(judge(server, repeats=len(words), vote=vote))
    assert grade.status == status
    assert sorted(vote["status"] for vote in grade.evidence["votes"]) == sorted(words)
    assert grade.call.requests == len(words)
    assert grade.call.input_tokens == 100 * (len(words) - words.count("error"))


def test_repeats_have_seeds_of_their_own_and_keep_a_score_that_was_given(server):
    server.reset(in_turn(*({"score": score} for score in (0.9, 0.1, 0.6, 0.7, 0.2))))
    one = judge(server, "score_model", pass_threshold=0.5, repeats=5, sampling_params={"seed": 7})
    grade = judged(one)
    assert (grade.status, grade.score) == ("pass", 0.7)
    assert sorted(request.body["seed"] for request in server.requests) == [7, 8, 9, 10, 11]


def compare(server, when_first, when_second, old="OLD", **settings):
    def script(request):
        is_first = request.text.index("NEW") < request.text.index("OLD")
        return verdict(when_first if is_first else when_second)

    server.reset(script)
    one = judge(server, "pairwise", baseline="{{item.old}}", **settings)
    return judged(one, "NEW", item={"old": old, "question": "Q?"})


@pytest.mark.parametrize(
    ("when_first", "when_second", "status", "label"),
    [
        ("A", "B", "pass", "better"),
        ("B", "A", "fail", "worse"),
        ("tie", "tie", "pass", "tie"),
        ("A", "A", "abstain", "abstain"),
        ("A", "tie", "abstain", "abstain"),
        ("A", "abstain", "abstain", "abstain"),
        ("A", "C", "error", None),
    ],
)
def test_a_comparison_stands_only_if_both_orders_agree(
    server, when_first, when_second, status, label
):
    grade = compare(server, when_first, when_second)
    assert (grade.status, grade.label) == (status, label)
    first, second = grade.evidence["orders"]
    assert (first["output_was"], first["label"], second["output_was"]) == ("A", when_first, "B")


def test_a_comparison_does_not_say_which_is_the_baseline(server):
    compare(server, "A", "B", rubric="relevance")
    assert [request.text.count("NEW") for request in server.requests] == [1, 1]
    assert "baseline" not in server.requests[0].text


def test_nothing_is_better_than_a_baseline_that_is_null(server):
    assert compare(server, "A", "B", old=None).status == "error"
