"""The embedded engine behind one call."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, aclosing, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..readers import Mapping
from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject
from ..streams.embedded.engine import Engine, note_attempt
from ..streams.embedded.store import Store
from .contracts import FileName, Graders, LoadedContract, unsampled_contract
from .decisions import Decisions
from .outputs import cases_of, path_or_records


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
    if not isinstance(graders, LoadedContract):
        contract = unsampled_contract(graders, policy, judge)
    elif policy is None and judge is None:
        contract = graders
    else:
        raise UserError("A loaded contract has its policy and judge. Give them to load_contract.")
    mapping = Mapping.parse(f"{field}={path}" for field, path in (map or {}).items())
    cases = cases_of(path_or_records(outputs), mapping, contract.masker)
    with ExitStack() as stack:
        folder = Path(store or stack.enter_context(TemporaryDirectory()))
        engine = Engine(contract, stack.enter_context(closing(Store(folder, create=True))))
        async with aclosing(engine.grade(cases)) as batches:
            by_key = {one.case_key: one async for batch in batches for one in batch.decisions}
    return Decisions(by_key[case.case_key] for case in cases)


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
    # Here, since an iterator such as a database's cursor may belong to this thread.
    listed = path_or_records(outputs)
    begun: Future[asyncio.Task[Decisions]] = Future()

    async def run() -> Decisions:
        grading = grade_async(listed, graders, policy, judge=judge, store=store, map=map)
        begun.set_result(task := asyncio.create_task(grading))
        return await task

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, run())
        try:
            return running.result()
        except KeyboardInterrupt:
            # Otherwise the judges would go on being called, and paid, behind the prompt.
            task = begun.result()
            task.get_loop().call_soon_threadsafe(task.cancel)
            raise
