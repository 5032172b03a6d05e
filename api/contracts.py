"""Loads a contract from Python values, for one call or for many."""

import asyncio
import weakref
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from threading import Thread

from ..graders.checks.python_function import name_of
from ..policy.contract import Contract
from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject
from ..streams import contract_files
from ..streams.contract_paths import policy_of

FileName = str | PathLike[str]
Function = Callable[..., object]
Graders = FileName | Sequence[JsonObject | Function] | JsonObject | Function


class LoadedContract(Contract):
    """A contract for many calls, even at once. Its graders' processes end when it is collected."""

    def __init__(self, contract: Contract) -> None:
        super().__init__(contract.graders, contract.file)
        # At exit the children end by themselves.
        weakref.finalize(self, _close_in_thread, contract).atexit = False

    async def close(self) -> None:
        """One call's end must not stop the processes that another is using."""


def load_contract(
    graders: Graders, policy: FileName | JsonObject | None = None, *, judge: str | None = None
) -> LoadedContract:
    """Reads and checks graders and policy once. Give the result to `grade` as its `graders`."""
    return LoadedContract(contract_of(graders, policy, judge))


def contract_of(
    graders: Graders | LoadedContract, policy: FileName | JsonObject | None, judge: str | None
) -> Contract:
    if isinstance(graders, LoadedContract):
        if policy is None and judge is None:
            return graders
        raise UserError("A loaded contract has its policy and judge. Give them to load_contract.")
    listed = [graders] if callable(graders) else graders
    document = list(map(_entry, listed)) if isinstance(listed, list | tuple) else _path_or(listed)
    return contract_files.load_contract(document, policy_for(graders, policy), judge).unsampled()


def policy_for(graders: object, policy: FileName | JsonObject | None) -> object:
    """A graders file has the policy that the command line would find for it."""
    if policy is None and isinstance(graders, str | PathLike):
        return policy_of(Path(graders))
    return _path_or(policy)


def _entry(grader: JsonObject | Function) -> JsonObject:
    entry: JsonObject = {"function": grader} if callable(grader) else grader
    if isinstance(entry, dict) and callable(function := entry.get("function")):
        return {"type": "python", "name": name_of(function), **entry}
    return entry


def _path_or(given: object) -> object:
    return Path(given) if isinstance(given, str | PathLike) else given


def _close_in_thread(contract: Contract) -> None:
    # The garbage collector may call this inside a running event loop.
    Thread(target=lambda: asyncio.run(contract.close())).start()
