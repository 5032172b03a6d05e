"""The calibration that `calibrate` saves beside the graders file, and whether it still holds.

This is a stored format. A new field needs a default, and a new meaning needs a new `FORMAT`.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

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


class CriterionSetup(NamedTuple):
    """What a calibration of one criterion holds for."""

    version: str
    models: list[str]
    endpoints: list[str]
    blocking: Blocking | None
    # A grader that is limited to some slices must be calibrated on each of them.
    slices: Mapping[str, Sequence[str]] = {}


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


def calibration_statuses(contract: Contract, path: Path) -> dict[str, CalibrationStatus]:
    """By grader, and under "disposition" for the policy."""
    saved = read_calibration(path).criteria
    names = {name for calibrated in saved.values() for name in calibrated.files}
    # A file that is not here proves nothing: labels are often kept out of a deployment.
    files = {name: file_digest(file) for name in names if (file := path.parent / name).is_file()}
    return {name: _status(saved.get(name), one, files) for name, one in setups_of(contract).items()}


def setups_of(contract: Contract) -> dict[str, CriterionSetup]:
    rules, found = contract.file.calibration.blocking, {}
    for grader in contract.graders:
        parts = (one.definition() for one in (grader, *grader.parts.values()))
        models = sorted({d[key] for d in parts for key in ("model", "embedding_model") if key in d})
        urls, slices = contract.masker.value(endpoints_of(grader)), grader.settings.slices
        found[grader.name] = CriterionSetup(
            grader.version, models, urls, rules.get(grader.name), slices
        )
    versions = sorted((name, one.version) for name, one in found.items())
    whole = digest([contract.policy.ref.digest, versions])[:16]
    urls = sorted({url for one in found.values() for url in one.endpoints})
    return {**found, DISPOSITION: CriterionSetup(whole, [], urls, rules.get(DISPOSITION))}


def file_digest(path: Path) -> str:
    """A digest that does not depend on the line endings."""
    hashed = hashlib.sha256()
    with path.open(encoding="latin-1") as text:
        while chunk := text.read(1 << 20):
            hashed.update(chunk.encode("latin-1"))
    return hashed.hexdigest()[:32]


def _status(
    saved: Calibrated | None, now: CriterionSetup, files: Mapping[str, str]
) -> CalibrationStatus:
    if saved is None:
        return CalibrationStatus("missing", "it has no saved calibration")
    if why := _why_stale(saved, now, files):
        return CalibrationStatus("stale", why, saved)
    if saved.broken:
        why = f"its calibration broke a rule: {saved.broken[0]}"
        return CalibrationStatus("failed", why, saved)
    for name, values in now.slices.items():
        for value in values:
            if not saved.slices.get(name, {}).get(value, Confusion()).decided:
                why = f"it was not calibrated on {name}={value}"
                return CalibrationStatus("missing", why, saved)
    return CalibrationStatus("current", "", saved)


def _why_stale(saved: Calibrated, now: CriterionSetup, files: Mapping[str, str]) -> str | None:
    if saved.models != now.models and saved.models and now.models:
        return f"it was calibrated with {', '.join(saved.models)}, not {', '.join(now.models)}"
    if saved.version != now.version:
        return "it has changed since it was calibrated"
    if saved.endpoints != now.endpoints:
        was, here = (", ".join(one.endpoints) or "an unknown endpoint" for one in (saved, now))
        return f"it was calibrated at {was}, and OPENAI_BASE_URL here gives {here}"
    if now.blocking and now.blocking != saved.blocking:
        return "its blocking rules have changed since it was calibrated"
    for name, was in saved.files.items():
        if files.get(name, was) != was:
            return f"{name} has changed since it was calibrated"
    return None
