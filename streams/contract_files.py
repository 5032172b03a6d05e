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
    graders_path: Path, policy_path: Path | None = None, judge_model: str | None = None
) -> Contract:
    with _blaming(graders_path):
        graders = build_graders(read_document(graders_path), graders_path.parent, judge_model)
    if policy_path is None:
        return Contract(graders)
    with _blaming(policy_path):
        return Contract(graders, policy_file(read_document(policy_path), policy_path.parent))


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
    return convert(document, PolicyFile)


def _with_slice_lists(route: Json) -> Json:
    match route:
        case {"slices": dict(slices)}:
            return {**route, "slices": slice_lists(slices)}
    return route


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise UserError(Masker().text(f"{path}: {error}")) from None
