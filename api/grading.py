"""The embedded engine behind one call."""

from collections.abc import Iterable
from contextlib import ExitStack, aclosing, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import asdict

from ..schemas.jsontext import JsonObject
from ..streams.embedded.engine import Engine, note_attempt
from ..streams.embedded.store import Store
from .blocking import finished
from .contracts import FileName, Graders, LoadedContract, contract_of
from .decisions import Decisions, ReturnedDecision
from .outputs import cases_of, mapping_of, path_or_records


async def grade_async(
    outputs: Iterable[Any] | FileName,
    graders: Graders | LoadedContract,
    policy: FileName | JsonObject | None = None,
    *,
    judge: str | None = None,
    store: FileName | None = None,
    map: dict[str, str] | None = None,
) -> Decisions:
    """One decision for each case, in order. Nothing is sampled out.

    `outputs` is a DataFrame, a dataset, a file, or a list of texts or of records in any shape that
    `vetoline grade` reads; `map` says where they keep their fields. `graders` and `policy` are
    files, or what such files hold, and a function is a grader too. `judge` replaces every judge's
    model. With a `store`, the run is kept there and judges' earlier answers are reused.

    Raises `UserError`, before any judge is called, for a bad setting or an unreadable output.
    """
    if store:
        note_attempt(Path(store))
    contract = contract_of(graders, policy, judge)
    cases = cases_of(path_or_records(outputs), mapping_of(map), contract.masker)
    with ExitStack() as stack:
        folder = Path(store or stack.enter_context(TemporaryDirectory()))
        engine = Engine(contract, stack.enter_context(closing(Store(folder, create=True))))
        async with aclosing(engine.grade(cases)) as batches:
            by_key = {one.case_key: one async for batch in batches for one in batch.decisions}
    return Decisions(ReturnedDecision(**asdict(by_key[case.case_key])) for case in cases)


def grade(
    outputs: Iterable[Any] | FileName,
    graders: Graders | LoadedContract,
    policy: FileName | JsonObject | None = None,
    *,
    judge: str | None = None,
    store: FileName | None = None,
    map: dict[str, str] | None = None,
) -> Decisions:
    """As `grade_async`, but it blocks. It works in a notebook, whose own loop is running."""
    if store:
        note_attempt(Path(store))
    # Here, since an iterator such as a database's cursor may belong to this thread.
    listed = path_or_records(outputs)
    return finished(grade_async(listed, graders, policy, judge=judge, store=store, map=map))
