"""Users' feedback in the read model: the latest of each name, matched to cases by their ids."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from ..schemas.feedback import Feedback
from ..schemas.jsontext import as_text
from .cache import LIST, as_list
from .candidate import Candidate

# `position` is the offset of the record that last changed the row.
SCHEMA = """
CREATE TABLE feedback (ref, name, value, comment, at, position, PRIMARY KEY (ref, name));
"""

# Made at the first feedback, so that a log without any does not pay for them.
_INDEXES = [
    f"CREATE INDEX IF NOT EXISTS cases_by_{column} ON cases ({column}) WHERE {column} IS NOT NULL"
    for column in ("case_id", "trace_id")
]
# A comment alone keeps the value, a new value drops the old comment, and a repeat changes nothing.
_ADD = """
INSERT INTO feedback VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
SET value = coalesce(?3, value), position = ?6,
    comment = iif(?4 = '' AND ?3 IS value, comment, ?4),
    at = iif(coalesce(?3, value) IS value AND ?4 IN ('', comment), at, ?5)
"""
_COLUMNS = "ref, name, feedback.value, comment, at"


def add_feedback(database: sqlite3.Connection, given: Mapping[int, Feedback]) -> set[str]:
    """`given` is by offset. Returns the keys of the decided cases that it names."""
    for index in _INDEXES:
        database.execute(index)
    rows = [(x.ref, x.name, x.value, x.comment, x.at, offset) for offset, x in given.items()]
    database.executemany(_ADD, rows)
    return _cases_named(database, {one.ref for one in given.values()})


def expire_feedback(database: sqlite3.Connection, start: int) -> set[str]:
    """Returns the keys of the decided cases that have lost some."""
    gone = database.execute("DELETE FROM feedback WHERE position < ? RETURNING ref", (start,))
    return _cases_named(database, {ref for (ref,) in gone})


def _cases_named(database: sqlite3.Connection, refs: Collection[str]) -> set[str]:
    return {
        case_key
        for column in ("case_id", "trace_id", "case_key")
        for (case_key,) in database.execute(
            f"SELECT case_key FROM cases WHERE {column} IN {LIST}", (as_list(refs),)
        )
    }


def feedback_named(
    database: sqlite3.Connection, refs: Mapping[str, Collection[str | None]]
) -> dict[str, list[Feedback]]:
    """By case key, for the cases that have any: the latest of each name under one of its refs."""
    rows = database.execute(
        f"SELECT own.key, {_COLUMNS} FROM json_each(?) AS own CROSS JOIN json_each(own.value) AS x "
        "CROSS JOIN feedback ON ref = x.value ORDER BY position",
        (as_text(refs),),
    )
    latest: dict[str, dict[str, Feedback]] = defaultdict(dict)
    for case_key, *row in rows:
        given = _record(row)
        latest[case_key][given.name] = given
    return {case_key: list(by_name.values()) for case_key, by_name in latest.items()}


def feedback_without_case(database: sqlite3.Connection, candidate: Candidate) -> Iterator[Feedback]:
    """Feedback whose case was left out by sampling or is undecided. No slice selects it."""
    unmatched = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM cases WHERE {column} = ref AND case_id IS NOT NULL)"
        for column in ("case_id", "trace_id", "case_key")
    )
    query = f"SELECT {_COLUMNS} FROM feedback WHERE at >= ? AND at < ? AND {unmatched}"
    return map(_record, () if candidate.slices else database.execute(query, candidate.times))


def _record(row: Iterable) -> Feedback:
    ref, name, value, comment, at = row
    return Feedback(ref=ref, name=name, value=value, comment=comment, at=at)
