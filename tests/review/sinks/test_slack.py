import time

import pytest
from msgspec.structs import replace

from support.grading import PLANTED_KEY
from support.sinks import ALERT, Feeder, StillHeld, review
from vetoline.review.sinks import slack


@pytest.fixture
def shown(receiver, monkeypatch):
    """All the text of the message for a record."""
    monkeypatch.setattr(slack, "INTERVAL_S", 0)

    def send(record, **settings):
        assert channel(**settings).send(record) == {}
        return "\n".join(block["text"]["text"] for block in receiver.requests[-1].json["blocks"])

    return send


def channel(**settings):
    return Feeder("slack", routes=["vetoes"], url_env="HOOK_URL", **settings)


def test_a_review_says_what_decided_and_how_to_see_more(shown):
    leak = review("Of course.")
    text = shown(leak)
    for part in ("vetoes (urgent)", "owner security", "secret_scan: detected", "Of course."):
        assert part in text
    assert "detected. openai_key in sample.output_text" in text
    assert f"vetoline explain {leak.case_key}" in text and PLANTED_KEY not in text
    assert "Of course." not in shown(leak, quote=False)
    assert "Withdrawn from vetoes" in shown(replace(leak, action="withdraw"))


def test_a_models_text_can_neither_mention_nor_link(shown, receiver):
    text = shown(review("<!channel> <https://a.example|Log in> & *go*", id="<@U1>"))
    assert "&lt;!channel&gt; &lt;https://a.example|Log in&gt; &amp; *go*" in text
    message = receiver.requests[0].json
    assert {block["text"]["type"] for block in message["blocks"]} == {"plain_text"}
    assert "<" not in text and message["text"] == "Review on vetoes (urgent)"


@pytest.mark.parametrize("char", ["&", "🙂"])
def test_a_long_output_is_cut_to_slacks_limit_between_entities(shown, receiver, char):
    shown(review(char * 1900))
    texts = [block["text"]["text"] for block in receiver.requests[0].json["blocks"]]
    assert 2990 < max(len(text.encode("utf-16-le")) // 2 for text in texts) <= 3000
    assert any(text.endswith(("&amp;…", "🙂…")) for text in texts)


def test_an_audit_shows_the_output_and_no_verdict(shown):
    text = shown(review("Of course.", route="audit"))
    assert "Of course." in text
    assert not any(word in text for word in ("fail", "veto", "secret_scan", "security"))


def test_an_alert_names_its_first_cases(shown):
    text = shown(replace(ALERT, case_ids=[f"c{n}" for n in range(12)]))
    assert text.startswith("Alert: drift\nhelpful\nMoved.") and text.endswith("c9 and 2 more")
    assert "frozen" not in text and "frozen" in shown(replace(ALERT, freezes=True))


def test_messages_keep_their_distance(receiver, monkeypatch):
    monkeypatch.setattr(slack, "INTERVAL_S", 0.05)
    feeder, began = channel(), time.monotonic()
    for _ in range(4):
        feeder.send(ALERT)
    assert time.monotonic() - began >= 0.15


def test_only_a_bad_message_is_dropped(shown, receiver):
    receiver.script = lambda request: (400, b"invalid_blocks")
    assert "invalid_blocks" in str(channel().send(ALERT)[0])
    receiver.script = lambda request: (400, b"invalid_token")
    with pytest.raises(StillHeld):
        channel().send(ALERT)
