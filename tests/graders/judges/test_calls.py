"""Deadlines, retries, limits, outages and keys."""

import asyncio
import gzip
import json
import logging
import subprocess
import sys
import time

import msgspec
import pytest

from support.grading import grader
from support.judge_server import HANG, JudgeServer, Reply, failure, in_turn
from support.judging import answered, judge, judged, request_for, with_panel
from vetoline.graders.judges import endpoint
from vetoline.graders.masking import Masker
from vetoline.graders.panel import Panel
from vetoline.schemas.errors import UserError

KEY = "plain-words-with-no-known-shape"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(endpoint, "BACKOFF_S", 0.005)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with JudgeServer() as server:
        yield server


def many(one, count):
    return answered([one], [request_for(one, f"Text {number}.") for number in range(count)])


def codes(grades):
    return {grade.evidence.get("code") for grade in grades}


@pytest.mark.parametrize(
    "trouble", [failure(429), failure(500), failure(408), Reply(disconnect=True)]
)
def test_passing_trouble_is_tried_again(server, trouble):
    server.script = in_turn(trouble, trouble, None)
    grade = judged(judge(server))
    assert (grade.status, grade.call.requests) == ("pass", 3)


MODERATED = failure(
    403,
    'openai/gpt-4o requires moderation on OpenAI. Your input was flagged for "harassment".',
    code=403,
    metadata={"reasons": ["harassment"], "flagged_input": "Text"},
)
TOO_LARGE = failure(
    429,
    "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000.",
    code="rate_limit_exceeded",
    headers={"retry-after": "500"},
)


@pytest.mark.parametrize(
    ("refusal", "code"),
    [
        (MODERATED, "content_filter"),
        (TOO_LARGE, "request_refused"),
        (Reply(body=MODERATED.body), "content_filter"),
    ],
)
def test_refused_inputs_in_a_row_fail_no_other_case(server, refusal, code):
    server.script = in_turn(*[refusal] * 6, None)
    grades = many(judge(server, concurrency=1), 10)
    assert [grade.evidence.get("code") for grade in grades] == [code] * 6 + [None] * 4
    assert len(server.requests) == 10


@pytest.mark.parametrize(
    ("body", "code", "requests"),
    [
        ({"error": {"code": 502, "message": "Provider returned error"}}, "server_error", 4),
        ({"error": "Overloaded"}, "server_error", 4),
        (
            {"choices": [{"error": {"code": 503}, "message": {"content": "pass"}}]},
            "server_error",
            4,
        ),
        ({"choices": [{"finish_reason": "error", "message": {"content": ""}}]}, "server_error", 4),
        ({"error": {"code": 402, "message": "Insufficient credits"}}, "quota_spent", 1),
        ({"error": {"type": "invalid_request_error", "message": "No."}}, "request_refused", 1),
    ],
)
def test_an_error_in_the_body_of_a_200_is_that_error(server, body, code, requests):
    server.script = Reply(body=body)
    grade = judged(judge(server))
    assert (grade.status, grade.evidence["code"], grade.call.requests) == ("error", code, requests)


def test_a_rate_limit_in_a_200_is_waited_out_and_a_null_error_is_none(server):
    server.script = in_turn(Reply(body={"error": {"code": 429}}), Reply(extra={"error": None}))
    grade = judged(judge(server))
    assert (grade.status, grade.call.requests) == ("pass", 2)


@pytest.mark.parametrize("header", [{"retry-after": "0.2"}, {"retry-after-ms": "200"}])
def test_retry_after_is_honoured(server, header):
    server.script = in_turn(failure(429, headers=header), None)
    grade = judged(judge(server))
    assert grade.status == "pass"
    assert grade.call.latency_ms >= 200


@pytest.mark.parametrize("after", ["500", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_wait_past_the_deadline_fails_at_once_and_stops_other_calls(server, after):
    server.script = failure(429, headers={"retry-after": after})
    assert codes(many(judge(server, concurrency=1), 5)) == {"rate_limited"}
    assert len(server.requests) == 1


@pytest.mark.parametrize("reply", [HANG, Reply(drip_s=0.05)], ids=["silent", "dripping"])
def test_the_deadline_is_for_the_whole_call(server, reply):
    server.script = reply
    grade = judged(judge(server, timeout_s=0.2))
    assert (grade.status, grade.evidence["code"]) == ("error", "timeout")
    assert grade.call.cost_usd is None


def test_repeats_do_not_each_get_a_deadline_in_turn(server):
    server.script = HANG
    grade = judged(judge(server, timeout_s=0.1, repeats=4, concurrency=1))
    assert (grade.evidence["code"], grade.call.requests) == ("timeout", 1)


def test_waiting_for_a_slot_is_not_a_timeout(server):
    server.script = Reply(delay_s=0.05)
    grades = many(judge(server, concurrency=2, timeout_s=0.6), 30)
    assert {grade.status for grade in grades} == {"pass"}
    assert server.most_open == 2


def test_judges_at_one_endpoint_share_its_strictest_limits(server):
    server.script = Reply(delay_s=0.02)
    judges = [judge(server, name="a", concurrency=3), judge(server, name="b", concurrency=50)]
    answered(judges, [request_for(one) for one in judges * 8])
    assert server.most_open == 3
    assert Panel(judges, Masker()).capacity == 6


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1200}, {"tokens_per_minute": 120_000}])
def test_a_rate_limit_spaces_calls(server, limit):
    one = judge(server, **limit)
    judged(judge(server))  # The SDK's import would hide the spacing.
    began = time.monotonic()
    many(one, 5)
    assert time.monotonic() - began >= 0.2


@pytest.mark.parametrize(
    ("trouble", "code", "requests_max"),
    [
        (failure(429, type="insufficient_quota"), "quota_spent", 2),
        (failure(429, code="project_spend_limit_exceeded"), "quota_spent", 2),
        (failure(401), "bad_key", 2),
        (failure(404), "not_served", 6),
        (failure(503), "server_error", 24),
        (HANG, "timeout", 6),
    ],
)
def test_an_outage_fails_fast_and_ends_by_itself(server, monkeypatch, trouble, code, requests_max):
    monkeypatch.setattr(endpoint, "OUTAGE_REST_S", 0.3)
    one = judge(server, concurrency=2, timeout_s=0.1 if trouble is HANG else 30)
    request = request_for(one)

    async def story(panel):
        server.script = trouble
        during = await asyncio.gather(*(panel.grade(request) for _ in range(100)))
        assert codes(during) == {code}
        assert len(server.requests) <= requests_max
        server.script = None
        await asyncio.sleep(0.31)
        return await asyncio.gather(*(panel.grade(request) for _ in range(4)))

    assert {grade.status for grade in with_panel([one], story)} == {"pass"}


def test_a_server_that_is_gone_is_an_error(server):
    with JudgeServer() as gone:
        one = judge(gone)
    assert codes(many(one, 40)) == {"unreachable"}


@pytest.fixture(params=["direct", "proxy"])
def route(request, server, monkeypatch):
    """Calls take one HTTP client where a proxy is set, and another where none is."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    if request.param == "proxy":
        monkeypatch.setenv("HTTPS_PROXY", server.url.removesuffix("/v1"))


def test_a_redirect_is_followed_but_takes_the_key_to_no_other_server(server, route, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    message = {"content": json.dumps({"reason": "Packed.", "label": "fail"})}
    packed = gzip.compress(json.dumps({"choices": [{"message": message}]}).encode())
    with JudgeServer(Reply(body=packed, headers={"content-encoding": "gzip"})) as other:
        places = ("/v2/chat/completions", f"{other.url}/chat/completions")
        server.script = in_turn(*(Reply(status=307, headers={"location": to}) for to in places))
        grade = judged(judge(server, api_key_env="JUDGE_KEY"))
    assert (grade.label, grade.evidence["reason"]) == ("fail", "Packed.")
    keys = [one.headers.get("authorization") for one in server.requests + other.requests]
    assert keys == [f"Bearer {KEY}", f"Bearer {KEY}", None]


def test_a_proxy_is_used_except_for_hosts_that_bypass_it(server, monkeypatch):
    with JudgeServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for bypassed in ("other.test", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", bypassed)
            assert judged(judge(server)).status == "pass"
            assert len(proxy.requests) == 1
    assert len(server.requests) == 1


def test_48_refused_requests_leave_the_other_2_alone(server):
    refusal = failure(400, "Filtered.", code="content_filter")
    server.script = lambda request: refusal if request.number < 48 else None
    grades = many(judge(server, concurrency=1), 50)
    assert [grade.status for grade in grades] == ["error"] * 48 + ["pass"] * 2
    assert grades[0].evidence["code"] == "content_filter"


def test_one_missing_model_does_not_stop_another(server):
    server.script = lambda request: failure(404) if request.body["model"] == "gone" else None
    lost, fine = judge(server, name="a", model="gone", concurrency=1), judge(server, name="b")
    grades = answered([lost, fine], [request_for(lost)] * 10 + [request_for(fine)])
    assert grades[-1].status == "pass"


def test_a_thousand_calls_can_be_in_flight(server):
    full = asyncio.Event()

    async def hold(request):
        if server.open == 1000:
            full.set()
        await full.wait()

    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4096, hard)), hard))
    server.script = hold
    assert {grade.status for grade in many(judge(server, concurrency=1000), 1000)} == {"pass"}


@pytest.mark.parametrize(
    "echo",
    [
        failure(401, f"Incorrect API key: {KEY[:12]}***"),
        failure(403, f"{KEY} may not."),
        Reply(body=f"<html>Bearer {KEY}</html>"),
        Reply({"reason": KEY, "label": "pass"}, extra={"model": KEY}),
    ],
)
def test_a_key_that_is_echoed_is_in_no_grade_or_log(server, monkeypatch, caplog, echo):
    monkeypatch.setenv("JUDGE_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    server.script = echo
    grade = judged(judge(server, api_key_env="JUDGE_KEY"))
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY[:12] not in repr(grade) + caplog.text


def test_credentials_in_the_url_are_sent_but_not_shown(server, caplog):
    caplog.set_level(logging.DEBUG)
    server.script = failure(400, "Bad: hunter22, abcdef12")
    url = server.url.replace("//", "//ann:hunter22@") + "?code=abcdef12"
    shown = repr(judged(judge(server, base_url=url))) + caplog.text
    [request] = server.requests
    assert (request.path, request.query) == ("/v1/chat/completions", {"code": "abcdef12"})
    assert request.headers["authorization"] == "Basic YW5uOmh1bnRlcjIy"
    assert "hunter22" not in shown
    assert "abcdef12" not in shown


def test_openais_key_goes_only_to_the_shared_endpoint(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    judged(judge(server))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    judged(judge(server, base_url=None))
    assert [KEY in request.headers["authorization"] for request in server.requests] == [False, True]


def test_only_an_endpoint_that_needs_a_key_must_have_one(server):
    Panel([judge(server), grader("length", max=1)], Masker()).require_keys()
    with pytest.raises(UserError, match=r'^The judge "label_model" needs .* set OPENAI_API_KEY\.$'):
        Panel([judge(server, base_url=None)], Masker()).require_keys()
    assert "NO_SUCH_KEY" in judged(judge(server, api_key_env="NO_SUCH_KEY")).evidence["message"]
    assert not server.requests


def test_an_older_request_finishes_under_its_own_rubric_at_the_workers_endpoint(server):
    with JudgeServer() as former:
        old = judge(former, rubric="The old rule.", labels=["ok", "bad"], passing_labels=["ok"])
        [grade] = answered([judge(server)], [request_for(old)])
    assert (grade.version, grade.label) == (old.version, "ok")
    assert "The old rule." in server.requests[0].text
    assert not former.requests


def test_a_request_that_the_worker_cannot_answer_is_an_error(server):
    request = request_for(judge(server))
    requests = [
        msgspec.structs.replace(request, grader="other"),
        msgspec.structs.replace(request, question={"kind": "essay"}),
        msgspec.structs.replace(request, question={**request.question, "base_url": server.url}),
    ]
    found = [grade.evidence["code"] for grade in answered([judge(server)], requests)]
    assert found == ["unknown_judge", "unknown_question", "unknown_question"]
    assert not server.requests


def test_making_a_panel_does_not_import_the_sdk():
    program = """
import pathlib, sys
from vetoline.graders.panel import Panel
from vetoline.graders.loading import build_graders, masker_for
judge = {"type": "label_model", "model": "m", "rubric": "relevance"}
graders = build_graders(judge, pathlib.Path())
Panel(graders, masker_for(graders))
print({"openai", "httpx2", "aiohttp"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
