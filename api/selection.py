"""Which log a question is about, and which of its cases: the commands' options, as keywords."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypedDict, TypeVar

from ..analytics.candidate import Candidate
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.jsontext import as_text
from ..streams.kafka.cluster import Cluster
from ..streams.log import Log
from ..streams.opening import open_log
from .blocking import finished
from .contracts import FileName

T = TypeVar("T")


class LogOptions(TypedDict, total=False):
    # A store or an archive. By default, ".vetoline".
    store: FileName
    run: int
    kafka: str
    prefix: str
    # By name, a value or several.
    slices: Mapping[str, str | Sequence[str]]
    # A time, or so long ago: "24h".
    since: str | datetime
    until: str | datetime


def candidate_of(selection: LogOptions) -> Candidate:
    # A misspelt keyword would otherwise select every case, in silence.
    if unknown := selection.keys() - LogOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    slices = {
        name: [as_text(one) for one in (values if isinstance(values, list | tuple) else [values])]
        for name, values in (selection.get("slices") or {}).items()
    }
    return Candidate(slices, _moment(selection.get("since")), _moment(selection.get("until")))


def folder_of(selection: LogOptions) -> Path:
    return Path(selection.get("store") or ".vetoline")


def with_log(selection: LogOptions, use: Callable[[Log, Path, Candidate], Awaitable[T]]) -> T:
    """`use` is given the log, the folder of its read model, and the cases that are asked about."""
    folder, candidate, kafka = folder_of(selection), candidate_of(selection), selection.get("kafka")
    place = Cluster(kafka, selection.get("prefix", "vetoline")) if kafka else folder

    async def run() -> T:
        async with open_log(place, run=selection.get("run")) as log:
            return await use(log, folder, candidate)

    return finished(run())


def _moment(given: str | datetime | None) -> times.Timestamp | None:
    if isinstance(given, datetime):
        return times.from_epoch_ms(round(given.timestamp() * 1000))
    try:
        return times.parsed(given) if given else None
    except ValueError as error:
        raise UserError(str(error)) from None
