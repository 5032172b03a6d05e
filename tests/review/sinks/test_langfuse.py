"""Against a mock that keeps scores as Langfuse's API reference says that the server does."""

from base64 import b64encode

import pytest
from msgspec.structs import replace

from support.grading import PLANTED_KEY
from support.sinks import Feeder, StillHeld, resolved
from vetoline.schemas.records import Grade

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TYPES = {"CATEGORICAL": str, "NUMERIC": (int, float)}


class Scores:
    def __init__(self):
        self.kept = {}
        self.takes_lists = True

    def __call__(self, request):
        if request.headers["authorization"] != f"Basic {b64encode(b'pk-lf-1:sk-lf-2').decode()}":
            return 401
        assert (request.method, request.path) == ("POST", "/api/public/scores")
        is_list = isinstance(request.json, list)
        if is_list and not self.takes_lists:
            return 400
        sent = request.json if is_list else [request.json]
        good = [one for one in sent if one["traceId"] != "refused"]
        for one in good:
            assert isinstance(one["value"], TYPES[one["dataType"]])
            self.kept[one["id"], one["name"], one["timestamp"]] = one
        if len(good) < len(sent):
            return (
                (207, {"accepted": len(good), "errors": [{"message": "No."}]}) if is_list else 400
            )
        return 202, {"message": "Accepted"}

    def values(self):
        return sorted((one["name"], one["value"]) for one in self.kept.values())


@pytest.fixture
def langfuse(receiver, monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-lf-1")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-2")
    receiver.script = Scores()
    return receiver


def decision(trace_id=TRACE, **fields):
    return resolved(source={"trace_id": trace_id}, **fields)[0]


@pytest.mark.parametrize("takes_lists", [True, False], ids=["current", "older"])
def test_a_verdict_is_on_its_trace_once_however_often_it_comes(langfuse, takes_lists):
    scores, feeder = langfuse.script, Feeder("langfuse", url=langfuse.url, environment="prod")
    scores.takes_lists, first = takes_lists, decision()
    erred = Grade("tone", "v", "error", None, 0, "major", {"code": "timeout", "message": "Slow."})
    first = replace(first, grades=[first.grades[0], erred])
    assert feeder.send(first, first) == feeder.send(first) == {}
    shared = [("vetoline.disposition", "fail"), ("vetoline.secret_scan", "fail")]
    assert [x for x in scores.values() if "scan.score" not in x[0]] == [
        *shared,
        ("vetoline.tone", "error"),
    ]
    assert {(x["traceId"], x["environment"]) for x in scores.kept.values()} == {(TRACE, "prod")}
    assert PLANTED_KEY not in str(scores.kept)

    graded = replace(erred, status="pass", score=0.75)
    later = {"revision": 2, "disposition": "pass", "decided_at": "2099-01-01T00:00:00.000Z"}
    feeder.send(first, replace(first, grades=[first.grades[0], graded], **later))
    values = dict(scores.values())
    assert len(values) == len(scores.kept)
    assert [values[f"vetoline.{n}"] for n in ("disposition", "tone", "tone.score")] == [
        *("pass", "pass", 0.75)
    ]


def test_it_takes_only_current_decisions_that_have_a_trace(langfuse):
    sink, traced = Feeder("langfuse", url=langfuse.url).sink, decision()
    others = [decision(None), replace(traced, sentinel=True), replace(traced, replaced_by="k")]
    assert [sink.takes(one) for one in (traced, *others)] == [True, False, False, False]


@pytest.mark.parametrize("takes_lists", [True, False], ids=["current", "older"])
def test_a_rejected_score_costs_only_its_own_decision(langfuse, takes_lists):
    langfuse.script.takes_lists = takes_lists
    sent = [decision(id="a"), decision("refused", id="b"), decision(id="c")]
    assert list(Feeder("langfuse", url=langfuse.url).send(*sent)) == [1]
    assert {one["metadata"]["case_id"] for one in langfuse.script.kept.values()} == {"a", "c"}


def test_a_wrong_key_holds_the_sink_and_drops_nothing(langfuse, monkeypatch, caplog):
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong")
    with pytest.raises(StillHeld):
        Feeder("langfuse", url=langfuse.url).send(decision())
    assert "LANGFUSE_SECRET_KEY" in caplog.text and "sk-lf" not in caplog.text
