"""The real roles under seeded faults. For a long run: python benchmarks/simulation.py"""

import asyncio
from collections import Counter
from unittest import mock

import pytest
from msgspec.structs import replace

from support.memory_broker import MemoryPublisher
from support.simulation import World, simulate
from vetoline.policy import resolver
from vetoline.policy.policy import Policy
from vetoline.readers.traces.assembler import Assembler
from vetoline.schemas import codec
from vetoline.schemas.topics import Topic
from vetoline.streams.decided import DecidedIndex
from vetoline.streams.kafka.assignments import Assignment
from vetoline.streams.kafka.roles import checks, intake
from vetoline.streams.kafka.roles.base import Context, Options
from vetoline.streams.kafka.roles.resolver import ResolverRole


@pytest.mark.parametrize("seed", range(8))
def test_duplicates_reordering_crashes_and_clock_jumps_break_no_rule(seed, tmp_path):
    events, history, violations = simulate(seed, tmp_path)
    assert violations == []
    assert events["crash"] and len(history.decisions) > 20
    assert events["begin_trace"]


def test_a_seed_repeats_its_history(tmp_path):
    first, again = (simulate(1, tmp_path / name, steps=150)[1] for name in "ab")
    assert first.decisions == again.decisions


def test_a_resolver_with_its_index_reads_only_the_tail(tmp_path):
    async def offsets_read_at_a_start(broker, folder):
        read, offsets = broker.read, []

        async def spy(topic, **options):
            async for entries in read(topic, **options):
                offsets.extend(e.offset for e in entries if topic == Topic.DISPOSITIONS)
                yield entries

        publisher = MemoryPublisher(broker, None, None)
        role = ResolverRole(Context(Options(None, folder), publisher, broker, None, Counter()))
        with mock.patch.object(broker, "read", spy):
            await role._restore([Assignment("grades", 0)])
        await role.stop()
        return offsets

    world = World(1, tmp_path)
    world.simulate(200)
    end = world.broker.end(Topic.DISPOSITIONS, 0)
    first, again = (
        asyncio.run(offsets_read_at_a_start(world.broker, tmp_path / "a")) for _ in "12"
    )
    assert end > 5 and (first, again) == (list(range(end)), [end - 1])


def commits_what_it_fetched(patch):
    take = Assignment.take

    def finished_at_once(self, records):
        batch = take(self, records)
        batch.finished = True
        return batch

    patch.setattr(Assignment, "take", finished_at_once)


def commits_past_open_cases(patch):
    patch.setattr(resolver.Resolver, "oldest_open_offset", lambda self: None)


def does_not_count_what_sampling_drops(patch):
    patch.setattr(intake, "tallies_of", lambda *_: [])


def does_not_read_its_decisions_back(patch):
    async def nothing(self, partitions):
        pass

    patch.setattr(ResolverRole, "_catch_up", nothing)


def forgets_what_a_revision_supersedes(patch):
    decide = resolver.decide
    patch.setattr(resolver, "decide", lambda *args: replace(decide(*args), supersedes=None))


def takes_an_error_for_a_pass(patch):
    verdict = Policy.verdict

    def lenient(self, grades, empty_output, flaws):
        grades = [replace(g, status="pass") if g.status == "error" else g for g in grades]
        return verdict(self, grades, empty_output, flaws)

    patch.setattr(Policy, "verdict", lenient)


def routes_only_first_revisions(patch):
    reviews_for = resolver.reviews_for
    patch.setattr(resolver, "reviews_for", lambda *args: [] if args[2] else reviews_for(*args))


def counts_a_grade_of_any_version(patch):
    take = resolver.Resolver._grade

    def heedless(self, record, offset, case, last):
        if case:
            case.grades[record.grade.grader] = record.grade
        return take(self, record, offset, case, last)

    patch.setattr(resolver.Resolver, "_grade", heedless)


def leaves_a_replaced_case_standing(patch):
    patch.setattr(checks, "replacements_in", lambda plans: [])


def commits_past_open_traces(patch):
    patch.setattr(Assembler, "oldest_open_offset", lambda self: None)


def refuses_overrides_in_silence(patch):
    patch.setattr(ResolverRole, "_refusals", lambda *_: [])


def indexes_a_decision_wrongly(patch):
    add = DecidedIndex.add

    def without_overrides(self, partition, decisions, _avro, next_offset):
        wrong = [replace(d, override=None) for d in decisions]
        add(self, partition, wrong, map(codec.encode, wrong), next_offset)

    patch.setattr(DecidedIndex, "add", without_overrides)


@pytest.mark.parametrize(
    ("bug", "rule"),
    [
        (commits_what_it_fetched, "lost"),
        (commits_past_open_cases, "lost"),
        (does_not_count_what_sampling_drops, "lost"),
        (does_not_read_its_decisions_back, "conflict"),
        (forgets_what_a_revision_supersedes, "chain"),
        (takes_an_error_for_a_pass, "unearned_pass"),
        (routes_only_first_revisions, "unrouted_veto"),
        (counts_a_grade_of_any_version, "mixed_versions"),
        (leaves_a_replaced_case_standing, "counted_twice"),
        (commits_past_open_traces, "stale_turn"),
        (refuses_overrides_in_silence, "unanswered_override"),
        (indexes_a_decision_wrongly, "replay"),
    ],
)
def test_the_checker_catches_a_planted_bug(bug, rule, monkeypatch, tmp_path):
    bug(monkeypatch)
    runs = (simulate(seed, tmp_path / str(seed)) for seed in range(12))
    assert any(found.rule == rule for *_, violations in runs for found in violations)
