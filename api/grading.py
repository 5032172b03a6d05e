"""The embedded engine behind one call."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, aclosing, closing
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from ..graders.masking import Masker
from ..policy.contract import Contract
from ..readers import Mapping, describe_skipped, read_value, skips
from ..readers.reading import Found
from ..readers.shapes import otlp
from ..readers.whole_traces import with_traces_assembled
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject
from ..schemas.records import Case, DeadLetter, Decision
from ..streams.contract_files import load_contract
from ..streams.embedded.engine import Engine
from ..streams.embedded.store import Store

FileName = str | PathLike[str]


async def grade_async(
    outputs: Iterable[str | JsonObject],
    graders: FileName | list[JsonObject] | JsonObject,
    policy: FileName | JsonObject | None = None,
    *,
    judge: str | None = None,
    store: FileName | None = None,
) -> list[Decision]:
    """One decision for each case, in order. Nothing is sampled out.

    An output is its text, or a record in any shape that `vetoline grade` reads. `graders` and
    `policy` are files, or what such files hold. `judge` replaces every judge's model. With a
    `store`, the run is kept there and judges' earlier answers are reused.

    Raises `UserError`, before any judge is called, for a bad setting or an unreadable output.
    """
    loaded = load_contract(_path_or(graders), _path_or(policy), judge)
    everything = replace(loaded.file.sampling, rate=1.0, by_slice={})
    contract = Contract(loaded.graders, replace(loaded.file, sampling=everything))
    cases = _cases(outputs, contract.masker)
    with ExitStack() as stack:
        folder = Path(store or stack.enter_context(TemporaryDirectory()))
        engine = Engine(contract, stack.enter_context(closing(Store(folder, create=True))))
        async with aclosing(engine.grade(cases)) as batches:
            by_key = {one.case_key: one async for batch in batches for one in batch.decisions}
    return [by_key[case.case_key] for case in cases]


def grade(
    outputs: Iterable[str | JsonObject],
    graders: FileName | list[JsonObject] | JsonObject,
    policy: FileName | JsonObject | None = None,
    *,
    judge: str | None = None,
    store: FileName | None = None,
) -> list[Decision]:
    """As `grade_async`, but it blocks. It works in a notebook, whose own loop is running."""
    listed = outputs if isinstance(outputs, str | dict) else list(outputs)
    begun: Future[asyncio.Task[list[Decision]]] = Future()

    async def run() -> list[Decision]:
        task = asyncio.create_task(grade_async(listed, graders, policy, judge=judge, store=store))
        begun.set_result(task)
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


def _path_or(given: object) -> object:
    return Path(given) if isinstance(given, str | PathLike) else given


def _cases(outputs: Iterable[str | JsonObject], masker: Masker) -> list[Case]:
    if isinstance(outputs, str | dict):
        raise UserError("outputs is a list. Put a single output in one: [output].")
    cases, skipped = [], Counter[str]()
    for one in with_traces_assembled(_found(outputs), Mapping(), skipped):
        if isinstance(one, DeadLetter):
            raise UserError(masker.text(f"{one.position} cannot be read: {one.message}."))
        cases.append(one)
    if unseen := +Counter({why: skipped[why] for why in (skips.NO_TEXT, skips.REDACTED)}):
        raise UserError(f"Some outputs cannot be graded: {describe_skipped(unseen)[0]}.")
    if skipped.total() and not cases:
        raise UserError(f"outputs holds nothing to grade: {describe_skipped(+skipped)[0]}.")
    return cases


def _found(outputs: Iterable[str | JsonObject]) -> Iterator[Found]:
    now, mapping = times.now(), Mapping()
    for number, output in enumerate(outputs):
        record = {"sample": {"output_text": output}} if isinstance(output, str) else output
        # The SDKs' replies are pydantic models.
        record = record.model_dump(mode="json") if hasattr(record, "model_dump") else record  # pyright: ignore[reportAttributeAccessIssue]
        found = read_value(record, f"outputs[{number}]", now, mapping)
        # Among an application's traces there may be logs that are about no model.
        if not found and not (isinstance(record, dict) and otlp.matches(record)):
            raise UserError(f"outputs[{number}] holds no output to grade.")
        yield from found
