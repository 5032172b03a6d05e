"""Loads a contract from its graders file and policy file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..graders.config import SettingError, convert, read_document
from ..graders.loading import build_graders, slice_lists
from ..graders.masking import Masker
from ..policy.contract import Contract
from ..policy.file import PolicyFile
from ..schemas.errors import UserError
from ..schemas.jsontext import Json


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
    if sentinels := contract.file.sentinels:
        from .sentinel_file import load_sentinels

        contract.sentinels = load_sentinels(folder / sentinels.file, contract)
    return contract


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
