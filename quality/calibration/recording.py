"""Adds a calibration's result to the saved calibration."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ...policy.file import Blocking
from ...schemas import times
from ...schemas.labels import DISPOSITION
from ..statistics.confusion import Confusion
from .calibrating import CalibrationRun
from .measures import Measure
from .results import Saved
from .saved import Calibrated, Reaching, file_digest, read_calibration, setups_of, write_json
from .tuning import data_digest


def record(done: CalibrationRun, path: Path, files: Sequence[Path], write: bool) -> list[str]:
    """Returns notes for the reader. If the file cannot be written, the result is still shown."""
    found, before = done.found, read_calibration(path)
    criteria, looks = dict(before.criteria), dict(before.holdout_looks)
    if (holdout := found.holdout) and found.dispositions:
        version = setups_of(done.contract)[DISPOSITION].version
        looks[holdout.digest] = list(dict.fromkeys([*looks.get(holdout.digest, ()), version]))
        holdout.looks = len(looks[holdout.digest])
    if not write:
        return []
    entries = dict(_entries(done, files, path.parent))
    for name, entry in entries.items():
        # An unchanged result keeps its date, so that the file does not change for nothing.
        if name not in criteria or replace(entry, at=criteria[name].at) != criteria[name]:
            criteria[name] = entry
    try:
        if (saved := replace(before, criteria=criteria, holdout_looks=looks)) != before:
            write_json(path, saved)
    except OSError as error:
        return [f"Not saved: {path}: {error.strerror}."]
    found.saved = Saved(str(path), list(entries)) if entries else None
    notes = [f"Saved in {path}: {', '.join(entries)}."] if entries else []
    if left := ", ".join(name for name in found.by_criterion() if name not in entries):
        notes.append(f"Not saved, as it erred on a labelled case or decided none: {left}.")
    return notes


def _entries(
    done: CalibrationRun, files: Sequence[Path], folder: Path
) -> Iterator[tuple[str, Calibrated]]:
    """One for each criterion that graded all its labelled cases, or that broke a rule."""
    found, rows = done.found, [*done.rows, *done.holdout]
    part, digest, now = found.holdout or found, data_digest(rows), times.now()
    digests = {
        Path(os.path.relpath(file, folder)).as_posix(): file_digest(file)
        for file in files
        if file.is_file()
    }
    for name, setup in setups_of(done.contract).items():
        measure, reaching = part.of(name), part.reaching.get(name)
        erred = any(name in row.truths and row.is_unmeasured(name) for row in rows if row.said)
        if (erred or found.unreadable or not measure.n) and not done.broken[name]:
            continue
        entry = Calibrated(
            version=setup.version,
            models=setup.models,
            endpoints=setup.endpoints,
            data_digest=digest,
            files=digests,
            references=sorted(found.references),
            model_labelled=bool(found.model_labelled or part.model_labelled),
            on_holdout=found.holdout is not None,
            confusion=measure.confusion,
            slices=_by_slice(measure, lambda one: one.confusion),
            reaching=reaching and Reaching(_bad_cases(reaching), _by_slice(reaching, _bad_cases)),
            blocking=setup.blocking or Blocking(),
            broken=done.broken[name],
            at=now,
        )
        yield name, entry


def _bad_cases(one: Measure) -> Confusion:
    units, wrong = one.false_accept.conversations, one.false_accept.conversations_wrong
    return Confusion(human_fail={"pass": wrong, "fail": units - wrong})


def _by_slice(
    whole: Measure, confusion_of: Callable[[Measure], Confusion]
) -> dict[str, dict[str, Confusion]]:
    return {
        name: {value: confusion_of(one) for value, one in values.items()}
        for name, values in whole.slices.items()
    }
