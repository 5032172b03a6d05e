"""The outputs that people have objected to, by content, so that no new id or slice clears one.

An objection is a confirmed miss, a `fail` on a grader that can veto, or an override to `fail` or
`review`. It stands until the label is corrected, or the override expires or is followed by another.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import aclosing

import msgspec
from msgspec.structs import replace

from ..schemas import times
from ..schemas.cases import as_output, make_case
from ..schemas.labels import Label, current_labels, without_repeats
from ..schemas.overrides import standing
from ..schemas.records import Override
from ..schemas.topics import Topic
from ..streams import sqlite
from ..streams.log import Log
from .cache import LogCache
from .cases import facts_of, keys_like, labels_by_key, labels_of
from .model import ReadModel
from .variants import variants_of

Objection = Label | Override
# By content key, and then by a label's criterion. An override has none.
Objections = Mapping[str, Mapping[str | None, Objection]]

_decode_override = msgspec.msgpack.Decoder(Override).decode


async def standing_objections(model: ReadModel, log: Log, vetoing: Collection[str]) -> Objections:
    """Those of every run. Call it while the read model is locked and up to date."""
    cache = model.cache
    labels = (x for x in _last_labels(cache) if x.may_object and (x.mark or x.criterion in vetoing))
    objections = [*labels, *await _overrides(cache, log)]
    unknown = {one.case_key for one in objections if not one.content_key}
    old = await _contents_in_format_1(cache, log, unknown)
    variants = await variants_of(model, log, {one.case_key for one in objections})
    found: dict[str, dict[str | None, Objection]] = {}
    for one in objections:
        own = one.content_key or old[one.case_key]
        for content_key in filter(None, [own, *variants.get(one.case_key, ())]):
            criterion = one.criterion if isinstance(one, Label) else None
            found.setdefault(content_key, {})[criterion] = one
    return found


def _last_labels(cache: LogCache) -> Iterator[Label]:
    """Each person's last word on the cases that anyone may have objected to."""
    database = cache.database
    keys = set(cache.column("SELECT case_key FROM labels WHERE may_object"))
    facts = facts_of(database, keys_like(database, keys))
    for key, history in labels_of(database, facts).items():
        if decision := facts[key].decision:
            # A case has the labels on its unsliced key as its own, and so can correct them.
            keys -= {key, decision.unsliced_key}
            yield from (
                replace(x, content_key=decision.content_key) for x in current_labels(history)
            )
    # The other keys' cases are in other runs, or have expired.
    for history in labels_by_key(database, keys).values():
        yield from current_labels(without_repeats(history))


async def _overrides(cache: LogCache, log: Log) -> list[Override]:
    """A case's last one stands even where a late span has taken it out of the decision."""
    own = map(_decode_override, cache.column("SELECT override FROM overrides ORDER BY position"))
    last = standing([*own, *await log.overrides()], times.now())
    return [one for one in last.values() if one.to != "pass"]


async def _contents_in_format_1(
    cache: LogCache, log: Log, case_keys: Collection[str]
) -> dict[str, str | None]:
    """Format 1 has no content keys, so they are made from its cases, which begin a partition."""
    known = dict(cache.run("SELECT * FROM old_contents"))
    found: dict[str, str | None] = {key: None for key in case_keys if key not in known}
    log = log.across_runs()
    for partition in await log.ends(Topic.CASES) if found else ():
        async with aclosing(log.read(Topic.CASES, partitions=[partition])) as reading:
            async for entries in reading:
                for _, _, case in entries:
                    if case.case_key in found:
                        found[case.case_key] = make_case(as_output(case), "", "").content_key
                if any(entry.record.content_key for entry in entries):
                    break
    with sqlite.transaction(cache.database):
        cache.database.executemany("INSERT INTO old_contents VALUES (?, ?)", found.items())
    return known | found
