"""Loads a contract from its graders file and policy file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..graders.config import SettingError, convert, read_document
from ..graders.loading import build_graders, slice_lists
from ..graders.masking import Masker
from ..policy.contract import Contract, ContractSpec
from ..policy.file import PolicyFile
from ..policy.logged import logged_graders
from ..schemas.errors import UserError
from ..schemas.jsontext import Json, digest
from ..schemas.records import Definition
from ..schemas.topics import Topic
from .log import Log, records_of


def load_contract(
    graders: Path | Json, policy: Path | Json = None, judge_model: str | None = None
) -> Contract:
    """Each is a file, or what such a file holds."""
    with _document(graders, "graders") as (document, folder):
        built = build_graders(document, folder, judge_model)
    if policy is None:
        return Contract(built)
    with _document(policy, "policy") as (document, folder):
        contract = Contract(built, policy_file(document, folder))
    contract.origin = origin_of(policy) if isinstance(policy, Path) else None
    if sentinels := contract.file.sentinels:
        from .sentinel_file import load_sentinels

        contract.sentinels = load_sentinels(folder / sentinels.file, contract)
    return contract


def origin_of(policy: Path) -> str:
    return digest(os.path.relpath(policy))[:12]


def logged_contract(definitions: Sequence[Definition], policy: Path) -> ContractSpec:
    """This policy file over the graders that were logged last."""
    specs = logged_graders(definitions)
    try:
        return ContractSpec(specs, policy_file(read_document(policy), policy.parent))
    except SettingError as error:
        is_about_graders = "no grader is named" in str(error)
        cure = " Those are the logged ones; name others with --graders." if is_about_graders else ""
        raise UserError(f"{policy}: {error}{cure}") from None


async def shadow_contract(
    log: Log, policy: Path, graders: Path | None, judge_model: str | None
) -> ContractSpec:
    """The policy over these graders, or else over the logged ones."""
    if graders:
        return load_contract(graders, policy, judge_model)
    return logged_contract(await records_of(log, Topic.POLICIES), policy)


def policy_file(document: Json, folder: Path) -> PolicyFile:
    """The policy in this document, with a table that it names read from `folder`."""
    if not isinstance(document, dict):
        raise SettingError("", 'expected an object with "policyId".')
    document = {key: value for key, value in document.items() if key != "$schema"}
    match document:
        case {"aggregate": {"table": str(name)} as aggregate}:
            document["aggregate"] = {**aggregate, "table": read_document(folder / name)}
    if isinstance(document.get("routes"), list):
        document["routes"] = [_with_slice_lists(route) for route in document["routes"]]
    if "gate" in document:
        document["gate"] = _with_slice_lists(document["gate"])
    return convert(document, PolicyFile)


def _with_slice_lists(route: Json) -> Json:
    match route:
        case {"slices": dict(slices)}:
            return {**route, "slices": slice_lists(slices)}
    return route


@contextmanager
def _document(given: Path | Json, name: str) -> Iterator[tuple[Json, Path]]:
    """The document and the folder of the files that it names. A wrong setting is blamed on it."""
    is_file = isinstance(given, Path)
    try:
        yield (read_document(given), given.parent) if is_file else (given, Path())
    except SettingError as error:
        raise UserError(Masker().text(f"{given if is_file else name}: {error}")) from None
