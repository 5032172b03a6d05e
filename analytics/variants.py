"""Finds the variants of a case: those with its id, request, trimmed answer and calls.

The read model keeps no text, so a case that may be one is read from the log, once. What is kept of
it is its gist: a digest of its request, trimmed answer and calls.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import aclosing

from ..graders.view import View
from ..schemas.erasures import is_erased
from ..schemas.feedback import reference
from ..schemas.jsontext import digest_bytes, dumps_record
from ..schemas.records import Case
from ..schemas.topics import Topic
from ..streams import sqlite
from ..streams.log import Log
from .cache import LIST, as_list
from .model import ReadModel
from .requests import whole_request

_DECIDED = "SELECT case_key, case_id, content, partition FROM cases WHERE content IS NOT NULL"


async def variants_of(
    model: ReadModel, log: Log, case_keys: Collection[str]
) -> dict[str, list[str]]:
    """For these cases, the content keys of their variants in the read model."""
    if not case_keys:
        return {}
    cache, keys = model.cache, as_list(case_keys)
    present = {row[0]: row[1] for row in cache.run(f"{_DECIDED} AND case_key IN {LIST}", keys)}
    if log.host == "store":
        runs = sorted(await log.across_runs().ends(Topic.CASES), reverse=True)
        await _read_gists(model, log, {*case_keys}.difference(present), runs)
    earlier = cache.column(f"SELECT case_id FROM gists WHERE case_key IN {LIST}", keys)
    ids = as_list([*earlier, *present.values()])
    namesakes = cache.run(f"{_DECIDED} AND case_id IN {LIST}", ids).fetchall()

    contents = defaultdict(set)
    for _, case_id, content, _ in namesakes:
        contents[case_id].add(content)
    # Most ids have just one output, and then there is nothing to read.
    shared = {*earlier, *(case_id for case_id, own in contents.items() if len(own) > 1)}
    doubtful = {key: partition for key, case_id, _, partition in namesakes if case_id in shared}
    await _read_gists(model, log, doubtful, set(doubtful.values()))
    rows = cache.run(
        "SELECT own.case_key, group_concat(DISTINCT content) FROM gists AS own "
        "CROSS JOIN gists AS other USING (case_id, gist) "
        "CROSS JOIN cases ON cases.case_key = other.case_key "
        f"WHERE own.case_key IN {LIST} AND content IS NOT NULL GROUP BY 1",
        keys,
    )
    return {case_key: own.split(",") for case_key, own in rows}


async def _read_gists(
    model: ReadModel, log: Log, case_keys: Collection[str], partitions: Iterable[int]
) -> None:
    """A case that is gone gets an empty row, so that it is looked for only once."""
    wanted = {*case_keys}.difference(model.cache.column("SELECT case_key FROM gists"))
    rows, mask = [], model.deployments.keyed_masker.value
    for partition in partitions:
        if not wanted:
            break
        only = next(iter(wanted)) if len(wanted) == 1 else None
        reading = log.across_runs().read(Topic.CASES, partitions=[partition], containing=only)
        async with aclosing(reading):
            async for entries in reading:
                for _, _, case in entries:
                    if case.case_key in wanted and not is_erased(case):
                        wanted.remove(case.case_key)
                        rows.append((case.case_key, reference(mask(case.id)), _gist(case, model)))
                if not wanted:
                    break
    rows += ((key, None, None) for key in wanted)
    with sqlite.transaction(model.cache.database):
        model.cache.database.executemany("INSERT INTO gists VALUES (?, ?, ?)", rows)


def _gist(case: Case, model: ReadModel) -> str:
    view = View(case, model.deployments.masker)
    calls = [[call.name, call.arguments] for call in view.tool_calls]
    parts = [whole_request(case.item), view.text.strip(), calls]
    return digest_bytes(dumps_record(parts, sort_keys=True))
