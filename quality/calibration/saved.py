"""The calibration that `calibrate` saves beside the graders file, and whether it still holds.

This is a stored format. A new field needs a default, and a new meaning needs a new `FORMAT`.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from ...graders.base import AnyGrader
from ...graders.judges.transport import endpoints_of
from ...policy.contract import Contract
from ...policy.file import Blocking
from ...schemas.errors import UserError
from ...schemas.jsontext import digest
from ...schemas.labels import DISPOSITION
from ...schemas.times import Timestamp
from ..statistics.confusion import Confusion

FORMAT = 1


class Reaching(Struct, frozen=True):
    """Outcomes on the bad cases that no check stops. A conversation, or a set of copies, is one."""

    confusion: Confusion
    slices: dict[str, dict[str, Confusion]] = {}


class Calibrated(Struct, frozen=True, kw_only=True):
    """The measured errors of one grader or of the policy; on the holdout, if there was one."""

    version: str
    models: list[str] = []
    # The URLs of the judges that took part.
    endpoints: list[str] = []
    data_digest: str
    # The labelled files, relative to the saved one, with the digest of each.
    files: dict[str, str] = {}
    references: list[str] = []
    model_labelled: bool = False
    on_holdout: bool = False
    confusion: Confusion
    # By slice name, then value.
    slices: dict[str, dict[str, Confusion]] = {}
    # For a judge, and for a policy that has one.
    reaching: Reaching | None = None
    # The policy's blocking rules for it, and the rules that it broke.
    blocking: Blocking = Blocking()
    broken: list[str] = []
    at: Timestamp


class SavedCalibration(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    # By grader's name, and under "disposition" the policy's.
    criteria: dict[str, Calibrated] = {}
    # By holdout's digest, each version of the contract that has been scored on it.
    holdout_looks: dict[str, list[str]] = {}


class CalibrationStatus(NamedTuple):
    state: Literal["current", "missing", "stale", "failed"]
    # Empty if it is current.
    why: str = ""
    calibrated: Calibrated | None = None


def calibration_path(graders_path: Path) -> Path:
    return graders_path.with_name(f"{graders_path.stem}.calibration.json")


def read_calibration(path: Path) -> SavedCalibration:
    """A missing file gives an empty calibration."""
    if not path.exists():
        return SavedCalibration()
    try:
        document = json.loads(path.read_bytes())
        if document["format"] <= FORMAT:
            return msgspec.convert(document, SavedCalibration)
    except (ValueError, RecursionError, KeyError, TypeError, msgspec.ValidationError):
        raise UserError(
            f'{path} is not a saved calibration. Remove it, and run "vetoline calibrate" again.'
        ) from None
    raise UserError(f"{path} is from a newer release. Upgrade vetoline.")


def write_json(path: Path, value: Struct) -> None:
    """Write atomically, since a worker or a gate may read the file at any moment."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    partial.replace(path)


def calibration_statuses(
    contract: Contract, path: Path, slices: Mapping[str, Iterable[str]] | None = None
) -> dict[str, CalibrationStatus]:
    """By grader, and under "disposition" for the policy. Each of `slices` must have labels."""
    saved = read_calibration(path).criteria
    names = {name for calibrated in saved.values() for name in calibrated.files}
    # A file that is not here proves nothing: labels are often kept out of a deployment.
    files = {name: file_digest(file) for name in names if (file := path.parent / name).is_file()}
    models = {grader.name: models_of(grader) for grader in contract.graders}
    rules, endpoints = contract.file.calibration.blocking, endpoints_by_criterion(contract)
    return {
        name: _status(
            saved.get(name),
            version,
            models.get(name, []),
            endpoints[name],
            rules.get(name),
            files,
            slices or {},
        )
        for name, version in versions_of(contract).items()
    }


def versions_of(contract: Contract) -> dict[str, str]:
    """By criterion, the version for which its calibration holds."""
    graders = {grader.name: grader.version for grader in contract.graders}
    whole = digest([contract.policy.ref.digest, sorted(graders.items())])[:16]
    return {**graders, DISPOSITION: whole}


def endpoints_by_criterion(contract: Contract) -> dict[str, list[str]]:
    graders = {one.name: contract.masker.value(endpoints_of(one)) for one in contract.graders}
    return {**graders, DISPOSITION: sorted({url for urls in graders.values() for url in urls})}


def models_of(grader: AnyGrader) -> list[str]:
    definitions = (one.definition() for one in (grader, *grader.parts.values()))
    return sorted({d[key] for d in definitions for key in ("model", "embedding_model") if key in d})


def file_digest(path: Path) -> str:
    """A digest that does not depend on the line endings."""
    hashed = hashlib.sha256()
    with path.open(encoding="latin-1") as text:
        while chunk := text.read(1 << 20):
            hashed.update(chunk.encode("latin-1"))
    return hashed.hexdigest()[:32]


def _status(
    saved: Calibrated | None,
    version: str,
    models: list[str],
    endpoints: list[str],
    blocking: Blocking | None,
    files: Mapping[str, str],
    slices: Mapping[str, Iterable[str]],
) -> CalibrationStatus:
    if saved is None:
        return CalibrationStatus("missing", "it has no saved calibration")
    if saved.models != models and saved.models and models:
        change = f"{', '.join(saved.models)}, not {', '.join(models)}"
        return CalibrationStatus("stale", f"it was calibrated with {change}", saved)
    if saved.version != version:
        return CalibrationStatus("stale", "it has changed since it was calibrated", saved)
    if saved.endpoints != endpoints:
        was, now = (
            ", ".join(urls) or "an unknown endpoint" for urls in (saved.endpoints, endpoints)
        )
        why = f"it was calibrated at {was}, and OPENAI_BASE_URL here gives {now}"
        return CalibrationStatus("stale", why, saved)
    if blocking and blocking != saved.blocking:
        return CalibrationStatus(
            "stale", "its blocking rules have changed since it was calibrated", saved
        )
    for name, was in saved.files.items():
        if files.get(name, was) != was:
            return CalibrationStatus("stale", f"{name} has changed since it was calibrated", saved)
    for name, values in slices.items():
        for value in values:
            if not saved.slices.get(name, {}).get(value, Confusion()).decided:
                return CalibrationStatus(
                    "missing", f"it was not calibrated on {name}={value}", saved
                )
    if saved.broken:
        return CalibrationStatus(
            "failed", f"its calibration broke a rule: {saved.broken[0]}", saved
        )
    return CalibrationStatus("current", "", saved)
