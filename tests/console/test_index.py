"""The index against a plain reading of the same decisions."""

import random
from contextlib import closing

import pytest
from msgspec.structs import replace

from support.grading import NOW, case
from vetoline.console.index import Index
from vetoline.console.overview import Overview
from vetoline.console.selection import Selection
from vetoline.graders.masking import Masker
from vetoline.policy.file import Sampling
from vetoline.schemas import times
from vetoline.schemas.records import Decision, Grade, JudgeCall, PolicyRef, Reason
from vetoline.schemas.topics import Topic
from vetoline.streams.log import Entry


@pytest.fixture
def index(tmp_path):
    with closing(Index(tmp_path / "index.sqlite")) as index:
        yield index


def decision(about, disposition="pass", latency_ms=100, **fields):
    call = JudgeCall(model="m", latency_ms=latency_ms, input_tokens=10, cost_usd=0.5)
    usual = {
        "id": about.id,
        "case_id": about.id,
        "case_key": about.case_key,
        "revision": 1,
        "supersedes": None,
        "disposition": disposition,
        "vetoed": False,
        "reasons": [Reason("because", "otherwise")],
        "missing": [],
        "routes": ["vetoes"] * (disposition == "fail"),
        "policy": PolicyRef("p", "d"),
        "slices": about.slices,
        "grades": [Grade("judge", "v", disposition, None, None, "major", {}, call)],
        "received_at": about.received_at,
        "decided_at": NOW,
        "grades_offset": 0,
    }
    return Decision(**usual | fields)


def take(index, topic, records):
    index.take(topic, [Entry(0, *entry) for entry in enumerate(records)], Masker(), {})


def overview(index):
    return Overview(index, "all", now_s=2 * 10**9, sampling=Sampling())


def test_repeats_and_revisions_count_once_and_sentinels_not_at_all(index):
    failed, sentinel = decision(case(id="a"), "fail"), decision(case(id="s"), sentinel=True)
    revised = decision(case(id="a"), revision=2)
    take(index, Topic.CASES, [case(id="s")])
    for batch in ([failed, failed, sentinel], [revised], [failed, revised, sentinel]):
        take(index, Topic.DISPOSITIONS, batch)
    assert (index.totals.cases("disposition"), index.totals.cases("queue")) == ({"pass": 1}, {})
    assert len(list(Selection({}).numbers(index))) == 1
    assert overview(index).spent()["judge"][:4] == (1, 10, 0, 0.5)
    assert [row.case_id for row in index.named("s")] == ["s"]


def test_rates_weigh_sampled_cases_and_latency_has_its_percentiles(index):
    passes = [decision(case(id=f"p{n}"), "pass", 100 * n, probability=0.1) for n in range(1, 20)]
    take(index, Topic.DISPOSITIONS, [*passes, decision(case(id="f"), "fail", 9000)])
    assert overview(index).disposition("fail")[:2] == (1, pytest.approx(1 / 191))
    assert overview(index).spent()["judge"][-2:] == (1000, 1900)


def test_every_mix_of_filters_finds_what_a_scan_finds(index):
    chance, cases, decisions = random.Random(1), [], []
    shares = {"common": 0.9, "some": 0.2, "rare": 0.003}
    for n in range(3000):
        text = " ".join(word for word, share in shares.items() if chance.random() < share)
        made = case(text, id=f"c{n}", slices={"user": str(chance.randrange(80))})
        cases.append(replace(made, received_at=times.after(NOW, 97 * n)))
        decisions.append(decision(cases[-1], "fail" if chance.random() < 0.05 else "pass"))
    take(index, Topic.DISPOSITIONS, decisions)
    take(index, Topic.CASES, chance.sample(cases, len(cases)))

    for _ in range(80):
        word, user = chance.choice(["", *shares]), chance.choice(["", "", "7", "79"])
        disposition, since = chance.choice(["", "pass", "fail"]), chance.choice(cases).received_at
        since, order = chance.choice(["", since]), chance.choice(["oldest", "newest"])
        query = {"q": word, "disposition": disposition, "since": since, "order": order}
        selection = Selection.of(query | {"slice": user and f"user={user}"})
        expected = [
            one.id
            for one, decided in zip(cases, decisions, strict=True)
            if word in one.sample["output_text"]
            and disposition in ("", decided.disposition)
            and user in ("", one.slices["user"])
            and one.received_at >= since
        ][:: 1 if order == "oldest" else -1]
        numbers = list(selection.numbers(index))
        rows = index.rows(numbers)
        assert [rows[number].case_id for number in numbers] == expected
        size = selection.size(index)
        assert size.cases < len(expected) if size.or_more else size.cases == len(expected)
