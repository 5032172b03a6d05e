"""How the read model counts, on logs that are written by hand."""

import random
from collections import Counter
from contextlib import closing

import pytest
from msgspec.structs import replace

from support.grading import NOW, case
from support.modelling import Modelled, decision
from vetoline.analytics.candidate import EVERYTHING, Candidate
from vetoline.analytics.periods import periods_of, queues_in
from vetoline.schemas import times
from vetoline.schemas.alerts import Alert
from vetoline.schemas.labels import make_label


@pytest.fixture
def stream(tmp_path):
    with closing(Modelled(tmp_path, "kafka")) as stream:
        yield stream


def states(model, candidate=EVERYTHING):
    found = Counter()
    for profile, cases in model.cases(candidate).counts.items():
        found[profile.disposition] += cases
    return found


def at(seconds, **fields):
    return replace(case(**fields), received_at=times.after(NOW, seconds))


def label(about, said, seconds=0, **fields):
    fields = {"case_key": about.case_key, "label": said, "by": "lead", **fields}
    return make_label(fields, times.after(NOW, seconds), lambda text: text)


def test_redeliveries_and_revisions_count_once_and_sentinels_not_at_all(stream):
    failed, sentinel = decision(case(id="a"), "fail"), decision(case(id="s"), sentinel=True)
    revised = decision(case(id="a"), revision=2)
    model = stream.add("cases", [case(id="a"), replace(case(id="s"), sentinel=True)])
    assert states(model) == {"pending": 1}
    for batch in ([failed, failed, sentinel], [revised], [failed, revised, sentinel]):
        stream.add("dispositions", batch)
    assert (states(model), queues_in(model.cases())) == ({"pass": 1}, {})
    use = model.cases().judge_use()["judge"]
    assert (use.requests, use.input_tokens, use.cost_usd) == (1, 10, 0.5)
    assert model.case(sentinel.case_key).decision.case_id == "s"


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0, 1, 2), (0, 2, 1)])
def test_a_replaced_case_counts_nowhere_even_before_its_last_revision(stream, order):
    old, new = case(id="old"), case(id="new")
    records = [
        decision(old, "fail", vetoed=True),
        decision(new, replaces=old.case_key),
        decision(old, "fail", revision=2, replaced_by=new.case_key, routes=[]),
    ]
    stream.add("labels", [label(old, "pass", mark="appeal")])
    for number in order:
        model = stream.add("dispositions", [records[number]])
    (period,) = periods_of(model)
    assert (states(model), queues_in(model.cases()), period.marks()) == ({"pass": 1}, {}, {})
    assert period.cases.judge_use()["judge"].requests == 1


def test_a_repeat_counts_only_where_the_first_is_not_selected(stream):
    first, *repeats = (at(n, id="a", slices={"prompt": f"v{min(n, 2)}"}) for n in (1, 2, 3))
    repeats = [replace(one, case_key=first.case_key) for one in repeats]
    stream.add("cases", [first, *repeats])
    assert states(stream.model) == {"pending": 1}
    model = stream.add("dispositions", [decision(first, "fail")])
    for candidate in (
        EVERYTHING,
        Candidate({"prompt": ["v2"]}),
        Candidate({"prompt": ["v1", "v2"]}),
        Candidate(since=repeats[1].received_at),
    ):
        assert states(model, candidate) == {"fail": 1}
    assert states(model, Candidate({"prompt": ["v1"]}, since=repeats[0].received_at)) == {}


def test_rates_weigh_sampled_cases_and_latency_has_its_percentiles(stream):
    passes = [decision(case(id=f"p{n}"), "pass", 100 * n, probability=0.1) for n in range(1, 20)]
    model = stream.add("dispositions", [*passes, decision(case(id="f"), "fail", 9000)])
    (period,) = periods_of(model)
    assert period.summary.share(period.summary.dispositions["fail"]) == pytest.approx(1 / 191)
    use = period.cases.judge_use()["judge"]
    assert 1000 <= use.latency_p50_ms <= 1020 and 1900 <= use.latency_p95_ms <= 1938


def test_latency_quantiles_are_within_two_percent(stream):
    decisions = [decision(case(id=str(ms)), "pass", ms) for ms in range(1, 10_001)]
    use = stream.add("dispositions", decisions).cases().judge_use()["judge"]
    assert 5000 <= use.latency_p50_ms <= 5100 and 9500 <= use.latency_p95_ms <= 9690


def test_a_time_far_from_now_is_counted_all_the_same(stream):
    odd = ("0001-01-01T00:00:00.000Z", "9999-01-01T00:00:00.000Z")
    decisions = [decision(case(id=one), "fail", received_at=one) for one in odd]
    assert states(stream.add("dispositions", decisions)) == {"fail": 2}


@pytest.mark.parametrize("seed", range(10))
def test_a_model_that_followed_the_log_equals_one_built_from_nothing(stream, seed):
    chance = random.Random(seed)
    talks = [None, "x", "y"]
    cases = [at(chance.randrange(60), id=f"c{n}", slices={"k": str(n % 3)}) for n in range(12)]
    cases = [replace(one, conversation_id=chance.choice(talks)) for one in cases]
    revisions = Counter()
    for step in range(60):
        one, said = chance.choice(cases), chance.choice(["pass", "fail"])
        revisions[one.id] += chance.random() < 0.7
        fields = {"revision": revisions[one.id], "conversation_id": one.conversation_id}
        frozen_at = times.after(NOW, chance.randrange(60))
        alert = {"id": str(step), "state": "begin", "kind": "k", "subject": "s", "message": ""}
        stream.add(
            *chance.choice(
                [
                    ("cases", [one]),
                    ("dispositions", [decision(one, said, **fields)]),
                    ("labels", [label(one, said, step, decision_id=one.case_key)]),
                    ("alerts", [Alert(**alert, freezes=True, at=frozen_at)]),
                ]
            )
        )

    def figures(model):
        cases = model.cases()
        turns = Counter()
        for conversation, alike in cases.conversations(["k"]):
            turns[tuple(sorted(map(repr, conversation)))] += alike
        periods = [(one.first, one.cases.counts) for one in periods_of(model)]
        return cases.counts, periods, turns, list(cases.by_slice()), cases.judge_use()

    with closing(stream.new_model("fresh")) as fresh:
        assert figures(stream.update(fresh)) == figures(stream.model)
