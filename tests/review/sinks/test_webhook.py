"""Webhooks against the reference verifier, and the rules of delivery that all sinks share."""

import logging
import time
from base64 import b64encode

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from support.docs import blocks
from support.grading import PLANTED_KEY
from support.judge_server import in_turn
from support.receiver import Receiver
from support.sinks import ALERT, SECRET, Feeder, StillHeld, resolved, review
from vetoline.schemas.errors import UserError

OTHER_SECRET = "whsec_" + b64encode(b"another key of enough bytes").decode()


def hook(**settings):
    named = {"url_env": "HOOK_URL", "secret_env": "HOOK_SECRET"}
    return Feeder("webhook", routes=["vetoes"], **named, **settings)


def verifying(secret, accepts=lambda message: True):
    def script(request):
        try:
            return 200 if accepts(Webhook(secret).verify(request.body, request.headers)) else 422
        except WebhookVerificationError:
            return 400

    return script


def test_each_kind_of_record_passes_the_manuals_verifier(receiver, monkeypatch):
    monkeypatch.setenv("TICKETS_SECRET", SECRET)
    exec(blocks("sinks.md", "python")[0], manual := {})
    decision, reviews = resolved(f"Добре. Use {PLANTED_KEY}.")
    feeder = hook()
    for record in (reviews["vetoes"], decision, ALERT):
        assert feeder.send(record) == {}
    messages = [manual["receive"](one.body, one.headers) for one in receiver.requests]
    assert [one["type"] for one in messages] == ["review.open", "decision", "alert.begin"]
    assert messages[0]["data"]["case"]["sample"]["output_text"].startswith("Добре. Use [MASKED")
    assert len({one.headers["webhook-id"] for one in receiver.requests}) == 3
    assert not any(PLANTED_KEY.encode() in one.body for one in receiver.requests)


def test_while_a_secret_is_rotated_both_verify(receiver, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", f"{SECRET} {OTHER_SECRET}")
    for secret in (SECRET, OTHER_SECRET):
        receiver.script = verifying(secret)
        assert hook().send(review()) == {}
    assert len(receiver.requests) == 2


def test_an_audit_says_nothing_of_the_verdict(receiver):
    hook().send(review(route="audit"))
    data = receiver.requests[0].json["data"]
    assert data["case"]["sample"]["output_text"]
    assert not data.keys() & {"disposition", "vetoed", "reasons", "grades", "priority", "owner"}


def test_a_retry_backs_off_heeds_retry_after_and_keeps_its_id(receiver):
    receiver.script = in_turn(503, (429, b"", {"Retry-After": "30"}), 204)
    feeder = hook()
    assert feeder.send(review()) == {}
    assert 0.75 <= feeder.pauses[0] <= 1 and feeder.pauses[1:] == [30]
    assert len({one.headers["webhook-id"] for one in receiver.requests}) == 1


@pytest.mark.parametrize("status", [301, 401, 404, 410, 500])
def test_trouble_that_is_not_the_records_drops_nothing(receiver, status, caplog):
    receiver.script = lambda request: (status, b"", {"Location": f"{receiver.url}/elsewhere"})
    with pytest.raises(StillHeld):
        hook().send(review())
    assert {one.path for one in receiver.requests} == {"/hidden-path"}
    assert f"answered {status}" in caplog.text and "hidden-path" not in caplog.text
    assert caplog.records[0].levelno == (logging.WARNING if status == 500 else logging.ERROR)


def test_a_silent_receiver_is_tried_again(receiver, caplog):
    receiver.script = lambda request: time.sleep(0.3) or 200
    with pytest.raises(StillHeld):
        hook(timeout_s=0.05).send(review())
    assert "no answer within 0.05 s" in caplog.text


def test_a_wrong_secret_holds_the_sink_but_one_bad_record_is_refused(receiver, caplog):
    receiver.script = verifying(OTHER_SECRET)
    with pytest.raises(StillHeld):
        hook().send(review())
    assert "check the secret" in caplog.text

    receiver.script = verifying(SECRET, lambda message: message["type"] == "ping")
    assert str(hook().send(review())[0]) == "the receiver answered 422"


def test_a_bug_in_a_sink_holds_it_and_quotes_nothing(receiver, caplog):
    feeder = hook()
    feeder.sink.send = lambda records: {}[SECRET]
    with pytest.raises(StillHeld):
        feeder.send(review())
    assert "KeyError" in caplog.text and SECRET not in caplog.text


def test_a_proxy_is_used_except_for_the_hosts_in_no_proxy(receiver, monkeypatch):
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        hook().send(review())
        monkeypatch.setenv("no_proxy", "")
        hook().send(review())
    assert [one.path for one in receiver.requests] == ["/hidden-path"]
    assert [one.path for one in proxy.requests] == [f"{receiver.url}/hidden-path"]


@pytest.mark.parametrize("secret", ["", "hunter2", "whsec_c2hvcnQ=", "whsec_é"])
def test_a_secret_that_is_missing_or_weak_is_named_and_not_shown(receiver, monkeypatch, secret):
    monkeypatch.setenv("HOOK_SECRET", secret)
    with pytest.raises(UserError, match="HOOK_SECRET") as raised:
        hook()
    assert not secret or secret not in str(raised.value)
