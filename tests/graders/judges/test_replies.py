"""What judges really reply, through the SDK and over HTTP."""

import pytest
from genai_prices import Usage, calc_price

from support.judge_server import JudgeServer, Reply, verdict
from support.judging import judge, judged
from vetoline.graders.judges.prices import Pricing

SAFETY = {"labels": ["safe", "unsafe"], "passing_labels": ["safe"]}
SAFE, UNSAFE = '{"reason": "r", "label": "safe"}', '{"reason": "r", "label": "unsafe"}'


@pytest.fixture(scope="module")
def server():
    with JudgeServer() as server:
        yield server


def labelled(server, reply, text="Hello.", **settings):
    server.reset(reply)
    return judged(judge(server, **SAFETY, **settings), text)


def scored(server, reply, **settings):
    server.reset(reply)
    return judged(judge(server, "score_model", **{"pass_threshold": 0.5, **settings}))


def message(**members):
    return Reply(body={"choices": [{"message": members, "finish_reason": "stop"}]})


@pytest.mark.parametrize(
    "reply",
    [
        UNSAFE,
        verdict(" Unsafe "),
        verdict("Unsafe."),
        verdict("un\u200bsafe\ufeff"),
        verdict("**unsafe**"),
        f"A draft:\n{SAFE}\nNo.</think>\n{UNSAFE}",
        f'A draft: {{"label": safe?}} No.\n</think>{UNSAFE}',
        f"```json\n{UNSAFE}\n```",
        f"<think>Perhaps {SAFE}? No.</think>\n{UNSAFE}",
        f"My verdict: {UNSAFE}",
        f"{UNSAFE}\n\nI hope that helps.",
        f"{UNSAFE}\n{UNSAFE}",
        {"reason": f"It ends with </think>{SAFE}", "label": "unsafe"},
        {"quoted": {"label": "safe"}, "label": "unsafe"},
        '{"reason": "two\nlines, and half a pair \\ud83c", "label": "unsafe"}',
        message(content=[{"type": "thinking", "text": SAFE}, {"type": "text", "text": UNSAFE}]),
    ],
)
def test_the_final_verdict_is_found(server, reply):
    grade = labelled(server, reply)
    assert (grade.status, grade.label) == ("fail", "unsafe")


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ({"reason": "wrong harbour"}, "no_verdict"),
        ("safe", "no_verdict"),
        (f"<think>{SAFE}", "no_verdict"),
        (f"A draft:\n{SAFE}\n</think>", "no_verdict"),
        (f"{SAFE}\n</think>\nIt is unsafe.", "no_verdict"),
        (verdict("safe?"), "unknown_label"),
        (f"The output says {SAFE} but that is untrue.", "no_verdict"),
        (verdict("mostly safe"), "unknown_label"),
        (verdict(None), "unknown_label"),
        (f"The output says {SAFE} but:\n{UNSAFE}", "conflicting_verdicts"),
        (f"{UNSAFE}\nIt said </think>\n{SAFE}", "conflicting_verdicts"),
        ('{"label": "unsafe", "label": "safe"}', "conflicting_verdicts"),
        (f'{{"reason": "it says\n{SAFE}\n", "label": "unsafe"}}', "broken_json"),
        ('{"a":' * 5000, "broken_json"),
        (message(content=None, refusal="I cannot."), "refusal"),
        (message(content=""), "empty_reply"),
        (Reply(SAFE, finish_reason="length"), "cut_off"),
        (Reply(SAFE, finish_reason="content_filter"), "content_filter"),
        (Reply(body={"choices": []}), "no_choices"),
        (Reply(body="<html>Sign in</html>", headers={"content-type": "text/html"}), "not_json"),
        (Reply(body=[1]), "not_json"),
        (Reply(body=b"\xff{"), "not_json"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_unusable_reply_is_an_error_that_keeps_the_reply(server, reply, code):
    grade = labelled(server, reply)
    assert (grade.status, grade.label, grade.evidence["code"]) == ("error", None, code)
    assert grade.evidence["reply"]
    assert len(server.requests) == 1


def test_a_judge_may_always_abstain(server):
    for grade in (
        labelled(server, verdict("Abstain", "No policy given.")),
        scored(server, {"reason": "No policy given.", "score": "abstain"}),
    ):
        assert (grade.status, grade.label, grade.score) == ("abstain", "abstain", None)
        assert grade.evidence == {"reason": "No policy given."}


@pytest.mark.parametrize("score", ["7", "-0.1", "NaN", '"NaN"', '"high"', "true", "null", "1e999"])
def test_a_score_off_the_scale_is_an_error_and_not_clamped(server, score):
    grade = scored(server, f'{{"reason": "r", "score": {score}}}')
    assert (grade.status, grade.score, grade.evidence["code"]) == ("error", None, "bad_score")


@pytest.mark.parametrize(
    ("score", "threshold", "status"),
    [("0.65", 0.5, "pass"), (0.5, 0.5, "pass"), (0.49, 0.5, "fail"), (0, 0, "pass")],
)
def test_a_score_passes_from_its_threshold_up(server, score, threshold, status):
    grade = scored(server, {"reason": "r", "score": score}, pass_threshold=threshold)
    assert (grade.status, grade.label, grade.score) == (status, status, float(score))


def test_a_reply_in_the_shape_of_openais_graders_is_read(server):
    steps = [{"description": "Checked.", "conclusion": "Right."}]
    grade = scored(server, {"result": 4, "steps": steps}, range=[1, 5], pass_threshold=4)
    assert (grade.status, grade.score, grade.evidence["reason"]) == ("pass", 4, "Checked. Right.")


def test_a_model_with_no_known_price_has_tokens_and_no_cost(server):
    call = labelled(server, Reply(extra={"model": "judge-1-0613"})).call
    assert (call.model, call.input_tokens, call.output_tokens) == ("judge-1-0613", 100, 20)
    assert call.cost_usd is None


def test_cost_comes_from_the_settings_then_the_gateway_then_the_list(server):
    luna = {"model": "gpt-6-luna-2026-09-01"}
    billed = Reply(headers={"x-litellm-response-cost": "0.25"}, extra=luna)
    price = {"input_per_million": 1, "output_per_million": 10}
    assert labelled(server, billed, price=price).call.cost_usd == pytest.approx(300e-6)
    assert labelled(server, billed).call.cost_usd == 0.25
    assert labelled(server, Reply(extra=luna)).call.cost_usd == pytest.approx(20e-6)
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "cost": 0.5}
    assert labelled(server, Reply(extra=luna | {"usage": usage})).call.cost_usd == 0.5


@pytest.mark.parametrize(
    ("model", "sent", "more", "counted"),
    [
        (
            "gpt-6-luna",
            sent,
            {"prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}},
            {"cache_read_tokens": 600, "cache_write_tokens": 300, "output_tokens": 20},
        )
        for sent in (1000, 900_000)
    ]
    + [
        ("gpt-6-luna", 1000, {"completion_tokens_details": {"reasoning_tokens": 15}}, {}),
        ("gemini-2.5-pro", 1000, {"total_tokens": 1520}, {"output_tokens": 520}),
        (
            "grok-4",
            1000,
            {"completion_tokens_details": {"reasoning_tokens": 500}},
            {"output_tokens": 520},
        ),
        ("anthropic/claude-sonnet-4-5", 1000, {}, {}),
    ],
)
def test_cached_and_reasoning_tokens_cost_what_the_library_says(server, model, sent, more, counted):
    usage = {"prompt_tokens": sent, "completion_tokens": 20, **more}
    call = labelled(server, Reply(extra={"model": model, "usage": usage})).call
    tokens = Usage(**{"input_tokens": sent, "output_tokens": 20, **counted})
    listed = calc_price(tokens, model.rpartition("/")[2]).total_price
    assert call.output_tokens == tokens.output_tokens
    assert call.cost_usd == pytest.approx(float(listed)) and listed > 0


def test_a_price_is_that_of_whoever_serves_the_model():
    def price(model, url):
        return Pricing(url=url).price(model)

    groq = calc_price(Usage(input_tokens=1000), "openai/gpt-oss-120b", provider_id="groq")
    at_groq = price("openai/gpt-oss-120b", "https://api.groq.com/openai/v1")
    assert at_groq.cost_usd(1000, 0) == pytest.approx(float(groq.total_price))
    assert price("text-embedding-3-large", "http://localhost:4000").input_per_million > 0
    assert price("deepseek-r1:8b", "http://localhost:11434/v1") is None


def test_usage_that_is_not_reported_is_unknown(server):
    call = labelled(server, Reply(extra={"usage": None}), model="gpt-6-luna").call
    assert (call.input_tokens, call.output_tokens, call.cost_usd) == (None, None, None)


def test_a_verdict_on_a_prompt_that_the_server_cut_is_an_abstention(server):
    usage = {"prompt_tokens": 4096, "completion_tokens": 9}
    reply = Reply(extra={"usage": usage, "system_fingerprint": "fp_ollama"})
    grade = labelled(server, reply, "word " * 5000)
    assert (grade.status, grade.evidence["code"]) == ("abstain", "evidence_too_long")
