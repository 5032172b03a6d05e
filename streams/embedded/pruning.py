"""Removes old runs from a store's file, but for what still governs the present."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from ...schemas import times
from ...schemas.erasures import TURN_DIGITS, Erased, has_text
from ...schemas.feedback import refs_of
from ...schemas.jsontext import digest
from ...schemas.labels import Label
from ...schemas.records import Decision
from ...schemas.times import Timestamp
from ...schemas.topics import KEPT_FOR_GOOD, Topic
from .. import sqlite
from .revising import standing_overrides
from .store import NO_RUN, OF_NO_RUN, Store

# By run and topic, the offsets to remove.
OldRecords = dict[tuple[int, Topic], range]


def old_records(store: Store, before: Timestamp) -> OldRecords:
    """A run goes whole, so that its counts and its replay are never of a part."""
    runs = [
        run.number
        for run in store.runs()
        if (run.finished_at or store.last_written_at(run)) < before
    ]
    old: OldRecords = {}
    for topic in (topic for topic in Topic if topic not in KEPT_FOR_GOOD):
        stops = {run: store.end(run, topic) for run in runs}
        if topic in OF_NO_RUN:
            newer = (one.offset for one in store.entries(NO_RUN, topic) if one.record.at >= before)
            stops = {NO_RUN: next(newer, store.end(NO_RUN, topic))}
        old |= {(run, topic): range(store.start(run, topic), stop) for run, stop in stops.items()}
    return {place: offsets for place, offsets in old.items() if offsets}


def prune(store: Store, old: OldRecords) -> None:
    """The records go in one transaction, and their bytes after it."""
    now = times.now()
    with store.transaction():
        standing = standing_overrides(store, now)
        refs = _commented_on(store, [run for run, topic in old if topic == Topic.DISPOSITIONS])
        questions = {
            entry.record.question_key
            for run, topic in old
            if topic == Topic.JUDGE_REQUESTS
            for entry in store.entries(run, topic)
        }
        for (run, topic), offsets in old.items():
            store.remove_before(run, topic, offsets.stop)
        for run in store.runs() if questions else ():
            asked = store.entries(run.number, Topic.JUDGE_REQUESTS)
            questions.difference_update(entry.record.question_key for entry in asked)
        for question_key in questions:
            store.forget_answers(question_key)
        # Or grading again would pass what a person stopped.
        left = standing_overrides(store, now)
        lost = [replace(x, excerpt={}) for key, x in standing.items() if left.get(key) != x]
        store.append(NO_RUN, Topic.GRADES, lost)
        _strip_what_has_no_case(store, refs)
    sqlite.purge(store.database, store.folder)


def _commented_on(store: Store, runs: Iterable[int]) -> set[str]:
    """The refs by which feedback with text names the cases of these runs."""
    given = (entry.record for entry in store.entries(NO_RUN, Topic.MASKED_FEEDBACK))
    refs = {one.ref for one in given if has_text(one)}
    return {ref for one in _decisions(store, runs if refs else ()) for ref in refs_of(one) & refs}


def _strip_what_has_no_case(store: Store, refs: set[str]) -> None:
    """Only its case says whose a text is, so `erase` could not find one that outlasted it."""
    overrides = [entry.record for entry in store.entries(NO_RUN, Topic.GRADES)]
    kept = [*store.all_of_kind(Topic.LABELS, Label), *overrides]
    gone = Erased()
    gone.turns = {one.case_key[:TURN_DIGITS] for one in kept if has_text(one)}
    for decision in _decisions(store, [run.number for run in store.runs()]):
        if not (gone.turns or refs):
            return
        gone.turns.discard(decision.case_key[:TURN_DIGITS])
        refs -= refs_of(decision)
    gone.refs = set(map(digest, refs))
    store.rewrite(Topic.MASKED_FEEDBACK, bool, gone.applied_to)
    store.rewrite(Topic.LABELS, bool, gone.applied_to)
    store.rewrite(Topic.GRADES, partial(gone.has_case_in, is_json=True), gone.applied_to)


def _decisions(store: Store, runs: Iterable[int]) -> Iterator[Decision]:
    return (entry.record for run in runs for entry in store.entries(run, Topic.DISPOSITIONS))
