"""A set of cases in the read model, and the questions that it answers. Each is an index scan."""

import json
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import accumulate, chain, groupby
from typing import Any, NamedTuple, Self

from ..schemas.times import Timestamp, from_epoch_ms
from .cache import LIST, as_list
from .candidate import Candidate
from .cases import (
    LATENCY_STEP,
    NUMBER_MAX,
    TIME_SHIFT,
    LastDecision,
    decode_profile,
    decode_slices,
    facts_of,
    number_at,
)
from .profiles import Counted, Profile
from .summary import JudgeUse

# Of the rows of one case that a selection has, only the first counts. A regrade is pending beside
# the old decision, so regrades are compared only with each other.
_NOT_SHADOWED = """number NOT IN (
    SELECT number FROM cases AS repeat INDEXED BY repeats WHERE counted IN (1, 2) AND EXISTS (
        SELECT 1 FROM cases INDEXED BY cases_by_key WHERE case_key = repeat.case_key AND {}
        AND (counted = 2) = (repeat.counted = 2)
        AND (counted, number) < (repeat.counted, repeat.number)))"""
_NAMED = "SELECT slices FROM slice_values WHERE name = ? AND value"


class IndexedCase(NamedTuple):
    number: int
    case_key: str
    conversation_id: str | None
    slices: Mapping[str, str]
    profile: Profile
    decision: LastDecision

    @property
    def received_s(self) -> int:
        return (self.number >> TIME_SHIFT) // 1000

    @classmethod
    def load(cls, database: sqlite3.Connection, numbers: Sequence[int]) -> list[Self]:
        """The decided cases with these numbers, in this order."""
        rows = database.execute(
            "SELECT number, case_key, conversation, slice_sets.slices, profiles.profile "
            "FROM json_each(?) CROSS JOIN cases ON number = value "
            "CROSS JOIN profiles ON profiles.id = cases.profile "
            "CROSS JOIN slice_sets ON slice_sets.id = cases.slices",
            (as_list(numbers),),
        ).fetchall()
        facts = facts_of(database, [row[1] for row in rows])
        return [
            cls(number, key, conversation, decode_slices(slices), decode_profile(profile), decision)
            for number, key, conversation, slices, profile in rows
            if key in facts and (decision := facts[key].decision)
        ]


# A turn's profile, and its slices.
Turn = tuple[Profile, Mapping[str, str]]


@dataclass(frozen=True)
class CaseSet:
    """The rows that have one of these profiles, a number in this range, and meet the conditions."""

    _database: sqlite3.Connection
    _profiles: Mapping[int, Profile]
    _numbers: range = range(NUMBER_MAX)
    # SQL on the columns `number` and `slices`, with its arguments.
    _conditions: str = "1"
    _arguments: tuple[object, ...] = ()

    def having(self, holds: Callable[[Profile], object]) -> "CaseSet":
        return replace(self, _profiles={n: one for n, one in self._profiles.items() if holds(one)})

    def decided(self) -> "CaseSet":
        return self.having(lambda profile: not profile.is_pending)

    def received(self, since: Timestamp | None, until: Timestamp | None) -> "CaseSet":
        return self._within(number_at(since) if since else 0, number_at(until) if until else None)

    def in_slice(self, name: str, values: Collection[str]) -> "CaseSet":
        # The plus makes SQLite scan an index once, in place of a search for each set of slices.
        return self._meeting(f"+slices IN ({_NAMED} IN {LIST})", name, as_list(values))

    def only(self, numbers: Collection[int]) -> "CaseSet":
        """The cases with these numbers. Only their profiles are kept, so that scans are short."""
        profiles = set(self.among(numbers).values())
        return self.having(profiles.__contains__)._meeting(f"+number IN {LIST}", as_list(numbers))

    def undetermined_by(self, slices: Mapping[str, Collection[str]]) -> "CaseSet":
        """The cases that lack or respell one of these slices, and that no other rules out."""
        found, exact, arguments = self, [], []
        for name, values in slices.items():
            meant = set(map(_however_spelt, values))
            seen = self._database.execute(
                "SELECT DISTINCT value FROM slice_values WHERE name = ?", (name,)
            )
            alike = [value for (value,) in seen if _however_spelt(value) in meant]
            found = found._meeting(f"+slices NOT IN ({_NAMED} NOT IN {LIST})", name, as_list(alike))
            exact.append(f"{_NAMED} IN {LIST}")
            arguments += name, as_list(values)
        return found._meeting(f"+slices NOT IN ({' INTERSECT '.join(exact)})", *arguments)

    def without_copies(self, per_slice: str | None = None) -> "CaseSet":
        """Of the cases with the same item and sample, only the first; or, with the name of a
        slice, the first that has each of its values."""
        _, kind_of = self._slice_kinds([per_slice] if per_slice else [])
        rows = self._select(
            "SELECT content, number, slices FROM cases INDEXED BY copies {} AND content IN ("
            "SELECT content FROM cases INDEXED BY copies WHERE content IS NOT NULL "
            "GROUP BY 1 HAVING count(*) > 1) AND content IS NOT NULL ORDER BY content, number"
        )
        later = []
        for _, alike in groupby(rows, key=lambda row: row[0]):
            firsts: dict[int, int] = {}
            later += (n for _, n, slices in alike if firsts.setdefault(kind_of[slices], n) != n)
        return self._meeting(f"number NOT IN {LIST}", as_list(later)) if later else self

    @cached_property
    def counts(self) -> dict[Profile, int]:
        query = "SELECT profile, count(*) FROM cases INDEXED BY cases_by_time {} GROUP BY 1"
        return {self._profiles[profile]: count for profile, count in self._select(query)}

    def size(self) -> int:
        return sum(self.counts.values())

    def profiles(self) -> list[Profile]:
        """The profiles that at least one case has. It is much quicker than `counts`."""
        return [
            profile
            for n, profile in self._profiles.items()
            if replace(self, _profiles={n: profile}).numbers(1)
        ]

    def extremes(self) -> list[Timestamp]:
        """When the first and the last were received. It is empty if there are no cases."""
        ends = [*self.numbers(1), *self.numbers(1, ascending=False)]
        return [from_epoch_ms(end >> TIME_SHIFT) for end in ends]

    def numbers(self, count: int, after: int | None = None, ascending: bool = True) -> list[int]:
        """The first few in this order of time, or those just past the number `after`."""
        rest = self
        if after is not None:
            rest = self._within(after + 1, None) if ascending else self._within(0, after)
        order = f"ORDER BY number {'ASC' if ascending else 'DESC'} LIMIT {count}"
        query = f"SELECT number FROM cases INDEXED BY cases_by_time {{}} {order}"
        return [number for (number,) in rest._select(query)]

    def among(self, numbers: Collection[int]) -> dict[int, Profile]:
        """Those of the numbers that are in this set, each with its profile."""
        some = self._meeting(f"number IN {LIST}", as_list(numbers))
        rows = some._select("SELECT number, profile FROM cases NOT INDEXED {}")
        return {number: self._profiles[profile] for number, profile in rows}

    def with_content(self, content_keys: Collection[str]) -> Iterator[tuple[int, str, Profile]]:
        """The number, content key and profile of each case that has one of these keys."""
        some = self._meeting(f"content IN {LIST} AND content IS NOT NULL", as_list(content_keys))
        rows = some._select("SELECT number, content, profile FROM cases INDEXED BY copies {}")
        return ((number, content, self._profiles[profile]) for number, content, profile in rows)

    def first(self, count: int = -1) -> list[IndexedCase]:
        """The oldest few decided cases; by default, all of them."""
        return IndexedCase.load(self._database, self.numbers(count))

    def case_keys(self) -> set[str]:
        rows = self._select("SELECT case_key FROM cases INDEXED BY cases_by_time {}")
        return {case_key for (case_key,) in rows}

    def feedback_counts(self) -> Iterator[tuple[Profile, str, str | None, int]]:
        """How many cases of each profile have each name and value as their latest feedback."""
        rows = self.having(lambda profile: profile.has_feedback)._select(
            "SELECT profile, name, value, count(*) FROM (SELECT profile, name, value, "
            "max(position) FROM cases INDEXED BY cases_by_time CROSS JOIN feedback "
            "ON ref IN (case_id, trace_id, case_key) {} GROUP BY number, name) GROUP BY 1, 2, 3"
        )
        return ((self._profiles[profile], *rest) for profile, *rest in rows)

    def by_slice(self) -> Iterator[tuple[str, str, dict[Profile, int]]]:
        """Each slice's name, value and counts, in order of name and value."""
        rows = self._select(
            "SELECT name, value, profile, sum(size) FROM slice_values CROSS JOIN ("
            "SELECT profile, slices, count(*) AS size FROM cases INDEXED BY cases_by_slices {} "
            "GROUP BY 1, 2) USING (slices) GROUP BY 1, 2, 3"
        )
        for (name, value), own in groupby(rows, key=lambda row: row[:2]):
            yield name, value, {self._profiles[profile]: count for _, _, profile, count in own}

    def conversations(self, names: Collection[str]) -> Iterator[tuple[list[Turn], int]]:
        """Each kind of conversation, with how many are alike. A lone case is one of one turn.

        A turn has only the slices with these names, so that others do not tell turns apart.
        """
        kinds, kind_of = self._slice_kinds(names)
        self._database.create_function("kind_of", 1, kind_of.__getitem__)
        turn = "profile || ' ' || kind_of(slices)"
        lone = self.having(lambda profile: not profile.in_conversation)._select(
            f"SELECT {turn}, sum(size) FROM (SELECT profile, slices, count(*) AS size FROM cases "
            "INDEXED BY cases_by_slices {} GROUP BY 1, 2) GROUP BY 1"
        )
        joined = self._select(
            f"SELECT turns, count(*) FROM (SELECT group_concat({turn}) AS turns FROM cases "
            "INDEXED BY turns {} AND conversation IS NOT NULL GROUP BY conversation) GROUP BY 1"
        )
        for turns, count in chain(lone, joined):
            ids = (map(int, one.split()) for one in turns.split(","))
            yield [(self._profiles[profile], kinds[kind]) for profile, kind in ids], count

    def judge_use(self) -> dict[str, JudgeUse]:
        """By judge, what the calls behind these cases' grades took."""
        rows = self._select(
            "SELECT grader, latency_step, count(*), sum(requests), sum(reused), sum(input_tokens), "
            "sum(output_tokens), iif(count(cost_usd) = count(*), total(cost_usd), NULL) "
            "FROM calls INDEXED BY calls_by_latency {} GROUP BY profile, grader, latency_step"
        )
        by_judge = defaultdict(list)
        for judge, *figures in rows:
            by_judge[judge].append(figures)
        return {judge: _judge_use(own) for judge, own in by_judge.items()}

    def _slice_kinds(self, names: Collection[str]) -> tuple[list[dict[str, str]], dict[int, int]]:
        """The distinct values of these slices; and for each set of slices, the index of its own."""
        rows = self._database.execute(
            "SELECT slices, json_group_object(name, value) FROM slice_values "
            f"WHERE name IN {LIST} GROUP BY 1",
            (as_list(names),),
        )
        kinds, kind_of = {"{}": 0}, defaultdict(int)
        for slices_id, values in rows:
            kind_of[slices_id] = kinds.setdefault(values, len(kinds))
        return [json.loads(values) for values in kinds], kind_of

    def _within(self, start: int, stop: int | None) -> "CaseSet":
        own = self._numbers
        stop = own.stop if stop is None else min(own.stop, stop)
        return replace(self, _numbers=range(max(own.start, start), stop))

    def _meeting(self, condition: str, *arguments: object) -> "CaseSet":
        both = f"{self._conditions} AND {condition}"
        return replace(self, _conditions=both, _arguments=(*self._arguments, *arguments))

    def _where(self) -> str:
        """All but the condition on profiles."""
        start, stop = self._numbers.start, self._numbers.stop
        if (start, stop) == (0, NUMBER_MAX):
            return self._conditions
        return f"number >= {start} AND number < {stop} AND {self._conditions}"

    def _select(self, query: str) -> sqlite3.Cursor:
        """`query` has {} in place of its WHERE clause."""
        # No profile has the id 0. It keeps the list from being empty, which no index could serve.
        profiles = ",".join(map(str, [0, *self._profiles]))
        where = f"WHERE profile IN ({profiles}) AND {self._where()}"
        return self._database.execute(query.format(where), self._arguments)


def _however_spelt(value: str) -> str | Decimal:
    """Equal for values that differ only in white space, letter case or a number's spelling."""
    text = "".join(value.split()).casefold()
    try:
        return number if (number := Decimal(text)).is_finite() else text
    except InvalidOperation:
        return text


def _judge_use(rows: list[list[Any]]) -> JudgeUse:
    """Each row has a latency's step, its number of grades, and the fields of `Spending`."""
    _, _, requests, reused, tokens_in, tokens_out, costs = zip(*rows, strict=True)
    cost_usd = None if None in costs else sum(costs)
    use = JudgeUse(sum(requests), sum(reused), sum(tokens_in), sum(tokens_out), cost_usd)
    if timed := sorted((step, grades) for step, grades, *_ in rows if step is not None):
        reached = list(accumulate(grades for _, grades in timed))
        steps = (timed[bisect_left(reached, share * reached[-1])][0] for share in (0.5, 0.95))
        use.latency_p50_ms, use.latency_p95_ms = (int(LATENCY_STEP**step) for step in steps)
    return use


def cases_in(database: sqlite3.Connection, candidate: Candidate) -> CaseSet:
    rows = database.execute("SELECT id, profile FROM profiles")
    found = CaseSet(database, {n: decode_profile(profile) for n, profile in rows})
    found = found.received(candidate.since, candidate.until)
    for name, values in candidate.slices.items():
        found = found.in_slice(name, values)
    left_out = [Counted.NEVER, *([] if candidate.is_narrowed else [Counted.AS_REPEAT])]
    found = found.having(lambda profile: profile.counted not in left_out)
    if found.having(lambda profile: profile.counted is not Counted.ALWAYS).numbers(1):
        return found._meeting(_NOT_SHADOWED.format(found._where()), *found._arguments)
    return found
