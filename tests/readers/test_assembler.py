"""The fold over `spans`: when a trace closes, and what a late span does."""

import pytest

from support.traces import AT, TRACE, agent, agent_trace, calls, chat, otlp, said, span, tool
from vetoline.readers import Mapping, read_value
from vetoline.readers.traces.assembler import Assembled, Assembler, Waits
from vetoline.readers.traces.index import SpanIndex
from vetoline.schemas import times
from vetoline.schemas.spans import TraceEnd

*STEPS, ROOT = agent_trace(TRACE, ["look"])
LATE = span(9, 1, tool("delete", "c9"))


class Stream:
    def __init__(self):
        self.assembler = Assembler(SpanIndex(), "turn")
        self.log = []

    def send(self, second, *spans):
        self._fold(read_value(otlp(spans), "p", times.after(AT, second), Mapping()))

    def tick(self, second):
        now = times.after(AT, second)
        return self._fold(
            [TraceEnd(trace_id=id, at=now) for id in self.assembler.due(now, Waits())]
        )

    def _fold(self, records):
        assembled = Assembled()
        self.assembler.fold(list(enumerate(records, len(self.log))), assembled)
        self.log += [*records, *assembled.receipts]
        return assembled.cases


@pytest.fixture
def stream():
    return Stream()


def test_a_trace_closes_7_s_after_its_root_or_after_180_s_of_silence(stream):
    stream.send(0, *STEPS, ROOT, *agent_trace("cd" * 16, [])[:-1])
    assert [[case.id for case in stream.tick(s)] for s in (6.9, 7, 179, 180)] == [
        [],
        [TRACE],
        [],
        ["cd" * 16],
    ]
    assert stream.assembler.oldest_open_offset() is None


def test_a_late_span_replaces_the_case_and_a_repeat_does_not(stream):
    stream.send(0, *STEPS, ROOT)
    [old] = stream.tick(7)
    stream.send(20, STEPS[0])
    assert stream.tick(27) == []
    stream.send(3000, LATE)
    [new] = stream.tick(3007)
    assert (new.id, new.replaces, calls(new)) == (old.id, old.case_key, ["look", "delete"])
    assert new.case_key != old.case_key and new.case_key[:16] == old.case_key[:16]


def test_a_late_root_that_only_brings_a_slice_replaces_the_case(stream):
    stream.send(0, *STEPS)
    [old] = stream.tick(180)
    stream.send(200, span(1, None, {"vetoline.slices.plan": "pro"}))
    [new] = stream.tick(207)
    assert (new.replaces, new.slices, new.sample) == (old.case_key, {"plan": "pro"}, old.sample)


def test_a_late_span_never_joins_two_published_turns(stream):
    ask = [span(n, 1, chat([said("user", f"Q{n}")], said("assistant", "Yes."))) for n in (2, 3)]
    stream.send(0, *ask)
    olds = stream.tick(180)
    stream.send(200, span(1, None, agent("Q") | {"user.id": "u-1"}))
    assert [new.replaces for new in stream.tick(207)] == [old.case_key for old in olds] != []


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_span_over_an_hour_late_is_a_case_of_its_own(stream, is_forgotten):
    stream.send(0, *STEPS, ROOT)
    stream.tick(7)
    if is_forgotten:
        stream.assembler.forget(times.after(AT, 8), len(stream.log))
        assert stream.assembler.index.count(TRACE, range(99)) == 0
    stream.send(3608, LATE)
    [case] = stream.tick(3788)
    assert (case.replaces, calls(case)) == (None, ["delete"])


def test_a_trace_that_stays_open_for_an_hour_is_closed_and_never_passes(stream):
    for second in range(0, 3600, 100):
        stream.send(second, *STEPS)
        assert stream.tick(second) == []
    [case] = stream.tick(3600)
    stream.send(3700, ROOT, LATE)
    assert ["an hour" in one.sample["unread"][0] for one in (case, *stream.tick(3707))] == [
        True
    ] * 2


def test_an_assembler_that_was_away_closes_a_whole_trace_as_it_is(stream):
    stream.send(0, *STEPS, ROOT)
    [case] = stream.tick(86_400)
    assert "unread" not in case.sample


def test_folding_again_passes_over_a_closing_that_has_its_receipt(stream):
    stream.send(0, *STEPS, ROOT)
    stream.tick(7)
    again, assembled = Assembler(SpanIndex(), "turn"), Assembled()
    again.index.keep(stream.log[-1:])
    again.fold(list(enumerate(stream.log)), assembled)
    assert (assembled.cases, again.open) == ([], {})
