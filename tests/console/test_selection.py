"""The console's lists against a plain reading of the same decisions."""

import asyncio
import random
from contextlib import closing
from functools import partial

import pytest
from msgspec.structs import replace

from support.contracts import CHECKS, output, write_contract
from support.grading import NOW, PLANTED_KEY, case
from support.modelling import Modelled, decision
from vetoline.analytics.model import ignore_progress, model_of
from vetoline.console import following
from vetoline.console.selection import Selection
from vetoline.console.text_index import TextIndex
from vetoline.schemas import times
from vetoline.streams.opening import open_log


@pytest.fixture
def store(tmp_path):
    with closing(Modelled(tmp_path)) as store:
        yield store


@pytest.fixture
def texts(store):
    with closing(TextIndex(store.model)) as texts:
        yield texts


def test_a_sentinel_is_found_by_its_id_and_is_in_no_list(store, texts):
    store.add("cases", [case(id="s")])
    model = store.add("dispositions", [decision(case(id="s"), sentinel=True)])
    asyncio.run(texts.update(store.log, ignore_progress))
    assert [row.decision.case_id for row in model.numbered(texts.named("s"))] == ["s"]
    assert Selection({}).size(model, texts).cases == 0


def test_every_mix_of_filters_finds_what_a_scan_finds(store, texts):
    chance, cases, decisions = random.Random(1), [], []
    shares = {"common": 0.9, "some": 0.2, "rare": 0.003}
    for n in range(3000):
        text = " ".join(word for word, share in shares.items() if chance.random() < share)
        made = case(text, id=f"c{n}", slices={"user": str(chance.randrange(80))})
        cases.append(replace(made, received_at=times.after(NOW, 97 * n)))
        decisions.append(decision(cases[-1], "fail" if chance.random() < 0.05 else "pass"))
    store.add("dispositions", decisions)
    model = store.add("cases", chance.sample(cases, len(cases)))
    asyncio.run(texts.update(store.log, ignore_progress))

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
        numbers = selection.numbers(model, texts, len(cases))
        assert [row.decision.case_id for row in model.numbered(numbers)] == expected
        for middle in numbers[1:2]:
            assert selection.numbers(model, texts, 5, middle) == numbers[2:7]
            assert selection.numbers(model, texts, 5, middle, back=True) == numbers[:1]
        size = selection.size(model, texts)
        assert size.cases < len(expected) if size.or_more else size.cases == len(expected)


def test_a_large_backlog_is_indexed_by_another_process(project, monkeypatch):
    write_contract(project, CHECKS)
    rows = [output(f"c{n}", f"Word{n} {PLANTED_KEY}") for n in range(1200)]
    project.run("grade", project.write("a.jsonl", rows))
    monkeypatch.setattr(following, "_INDEXER_CASES_MIN", 1000)
    monkeypatch.setattr(TextIndex, "_add_cases", lambda *_: pytest.fail("It was left undone."))
    opening = partial(open_log, project.folder / ".vetoline")

    async def previews_of_a_search():
        async with opening() as log:
            model = await model_of(log, project.folder)
        with closing(model), closing(TextIndex(model)) as texts:
            follower = following.Follower(opening, model, texts)
            running = asyncio.create_task(follower.run())
            await follower.wait_for(lambda: follower.is_caught_up or running.done(), 60)
            running.cancel()
            return texts.previews(Selection({"q": "word1199"}).numbers(model, texts, 5))

    assert [*asyncio.run(previews_of_a_search()).values()] == [
        ("Why?", "Word1199 [MASKED:openai_key]")
    ]
