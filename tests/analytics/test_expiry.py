"""The read model follows retention: it drops what has gone, and reads nothing again."""

import asyncio
import random
from collections import defaultdict
from contextlib import closing

import pytest

from support.grading import NOW, case
from support.modelling import Modelled, decision
from vetoline.analytics.candidate import EVERYTHING
from vetoline.analytics.model import ignore_progress
from vetoline.console.text_index import TextIndex
from vetoline.schemas import times
from vetoline.schemas.cases import dead_letter
from vetoline.schemas.errors import Unreadable
from vetoline.schemas.feedback import Feedback
from vetoline.schemas.labels import Exposure
from vetoline.schemas.positions import Position
from vetoline.schemas.records import PolicyRef, Skipped, Tally
from vetoline.schemas.topics import Topic


def traffic(store, step, count=20):
    """Append one step's records, all decided. Returns each topic's end."""
    at, records = times.after(NOW, step), defaultdict(list)
    for name in (f"s{step}c{n}" for n in range(count)):
        one = case("Hello.", id=name, slices={"user": name}, received_at=at)
        records["cases"].append(one)
        records["dispositions"].append(decision(one, "fail" if name.endswith("0") else "pass"))
    records["masked-feedback"] = [Feedback(ref=f"s{step}c1", name="thumb", value="up", at=at)]
    records["exposures"] = [Exposure(case_key=f"{step}", viewer="lead", at=at)]
    records["dead-letters"] = [dead_letter(Unreadable("bad", "."), b"", f"{step}", "intake", at)]
    records["totals"] = [
        Skipped(id=f"{step}", counts={"redacted": 1}, at=at),
        Tally(id=f"{step}", policy=PolicyRef("p", "d"), screened=1, keys=[f"{step}"], at=at),
    ]
    checked = (step + 1) * count
    records["positions"] = [
        Position(group="v.checks", topic="v.cases", partition=1, offset=checked),
        Position(group="v.resolver", topic="v.grades", partition=1, offset=checked),
    ]
    for topic, some in records.items():
        asyncio.run(store.log.append(Topic(topic), some))
    return {Topic(t): asyncio.run(store.log.ends(Topic(t))) for t in records if t != "positions"}


def expire(store, topic, ends):
    with store.store.transaction():
        for run, end in ends.items():
            store.store.remove_before(run, topic, end)


def answers(model):
    return (
        model.cases().counts,
        [(one.case_key, one.decision.offsets) for one in model.cases().first()],
        list(model.cases().by_slice()),
        model.cases().judge_use(),
        model.letter_counts(),
        model.skipped_outputs(EVERYTHING),
        model.screened("d", EVERYTHING),
        list(model.feedback_without_case(EVERYTHING)),
    )


def rows(cache):
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    names = [name for (name,) in cache.database.execute(query)]
    return sum(cache.database.execute(f"SELECT count(*) FROM {n}").fetchone()[0] for n in names)


@pytest.mark.parametrize("seed", range(3))
def test_topics_may_expire_in_any_order_and_it_answers_as_a_new_one_would(tmp_path, seed):
    chance, due = random.Random(seed), defaultdict(list)
    with closing(Modelled(tmp_path, "kafka")) as store:
        generation = store.update(store.model).cache.note("generation")
        for step in range(8):
            for topic, ends in traffic(store, step).items():
                due[topic].append(ends)
                while due[topic] and chance.random() < 0.4:
                    expire(store, topic, due[topic].pop(0))
            if chance.random() < 0.8:
                with closing(store.new_model(f"new-{step}")) as new:
                    assert answers(store.update(store.model)) == answers(store.update(new))
                    assert not new.cases().having(lambda one: one.is_pending).size()
        assert store.model.cache.note("generation") == generation


def test_the_read_model_and_the_consoles_index_stop_growing(tmp_path):
    sizes, held = [], []
    with closing(Modelled(tmp_path, "kafka")) as store, closing(TextIndex(store.model)) as texts:
        for step in range(40):
            held.append(traffic(store, step))
            for topic, ends in held.pop(0).items() if len(held) > 4 else ():
                expire(store, topic, ends)
            store.update(store.model)
            asyncio.run(texts.update(store.log, ignore_progress))
            sizes.append(
                (rows(store.model.cache), rows(texts.cache), texts.cache.note("generation"))
            )
        models, indexes, generations = zip(*sizes, strict=True)
        assert max(models[25:]) <= max(models[10:25]) and max(indexes[25:]) <= max(indexes[10:25])
        assert len(set(generations)) == 1
        found = [store.model.numbered(texts.named(f"s{step}c3")) for step in (35, 36, 39)]
        assert [len(some) for some in found] == [0, 1, 1]
        for ascending in (True, False):
            (numbers,) = texts.matches("Hello", None, ascending)
            assert numbers == sorted(numbers, reverse=not ascending) and 80 <= len(numbers) <= 120
