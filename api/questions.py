"""The commands that answer a question, as calls. Each returns the result whose JSON it prints."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from ..analytics.candidate import Candidate
from ..quality.calibration.calibrating import Method
from ..quality.calibration.files import Targets, calibrate_files
from ..quality.calibration.results import CalibrationResult
from ..quality.calibration.set_grader import LabelledFiles
from ..quality.compare.versions.grading import VersionOutputs, compare_outputs
from ..quality.compare.versions.reading import SliceVersions, read_runs, read_slices
from ..quality.compare.versions.result import VersionComparison
from ..quality.failures.reading import read_failures
from ..quality.failures.result import Failures
from ..quality.gate.document import GateResult, gate_result
from ..quality.gate.evidence import GateQuestion
from ..quality.gate.gating import assess
from ..quality.report.reading import read_report
from ..quality.report.result import Report
from ..schemas import jsontext
from ..schemas.cases import as_output
from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject, as_text
from ..streams.contract_paths import graders_here, policy_of
from ..streams.log import Log
from .blocking import finished
from .contracts import FileName, Graders, LoadedContract, contract_of, policy_for
from .outputs import cases_of, mapping_of, path_or_records
from .selection import LogOptions, candidate_of, folder_of, with_log

Outputs = Iterable[Any] | FileName


def report(**selection: Unpack[LogOptions]) -> Report:
    """Rates by grader, clause and slice, what the judges cost, and what is waiting."""
    return with_log(selection, read_report)


def failures(
    *, embeddings: str | None = None, titles: str | None = None, **selection: Unpack[LogOptions]
) -> Failures:
    """The failing cases, grouped by what went wrong. `embeddings` and `titles` name models."""
    return with_log(selection, partial(read_failures, embeddings=embeddings, titles=titles))


def gate(
    graders: FileName | None = None,
    policy: FileName | None = None,
    *,
    judge: str | None = None,
    each: str | Sequence[str] = (),
    **selection: Unpack[LogOptions],
) -> GateResult:
    """Whether a release may go: see `open` and `reasons`. It finds files as the command does."""
    graders_path = Path(graders) if graders else graders_here()
    policy_path = Path(policy) if policy else policy_of(graders_path)
    names, is_latest = [each] if isinstance(each, str) else each, selection.get("run") is None

    async def ask(log: Log, folder: Path, cases: Candidate) -> GateResult:
        asked = GateQuestion(cases, names, graders_path, policy_path, judge, is_latest, not policy)
        return gate_result(await assess(log, folder, asked))

    return with_log(selection, ask)


def compare(
    old: Outputs | None = None,
    new: Outputs | None = None,
    graders: Graders | LoadedContract | None = None,
    policy: FileName | JsonObject | None = None,
    *,
    judge: str | None = None,
    map: dict[str, str] | None = None,
    by: str | None = None,
    baseline: str | None = None,
    candidate: str | None = None,
    runs: tuple[int, int] | None = None,
    **selection: Unpack[LogOptions],
) -> VersionComparison:
    """Which of two versions of an application is better.

    They are the outputs `old` and `new`, as `grade` takes them; or two values of the slice `by`,
    in the outputs `old` or else in the log; or two `runs` of the store.
    """
    given = {name: one for name, one in (("old", old), ("new", new)) if one is not None}
    ways = [len(given) == 2, by is not None, runs is not None]
    if sum(ways) != 1 or (runs and given) or (by is None) != (baseline is None):
        raise UserError("Give two versions: old and new, by and baseline, or runs.")
    new_value = None if candidate is None else as_text(candidate)
    slices = SliceVersions(by, as_text(baseline), new_value) if by else None
    if runs:
        return finished(read_runs(folder_of(selection), runs, candidate_of(selection)))
    if slices and not given:
        return with_log(selection, lambda log, at, cases: read_slices(log, at, slices, cases))
    contract, within = contract_of(_or_found(graders), policy, judge), candidate_of(selection)
    outputs = []
    for name, one in given.items():
        skipped = Counter[str]()
        cases = cases_of(path_or_records(one), mapping_of(map), contract.masker, skipped)
        outputs.append(VersionOutputs(name, cases, skipped))
    answers = folder_of(selection) if selection.get("store") else None
    return finished(compare_outputs(contract, outputs, answers, slices, within))


def calibrate(
    cases: Outputs,
    graders: Graders | LoadedContract | None = None,
    policy: FileName | JsonObject | None = None,
    *,
    judge: str | None = None,
    store: FileName | None = None,
    map: dict[str, str] | None = None,
    save: bool = False,
    **method: Any,
) -> CalibrationResult:
    """Tests the graders and the policy against the cases' labels.

    `method` has the command's `fail_on`, `holdout`, `fit`, `tolerance`, `repeats`, `probes` and
    `checks_only`. With `save`, the result is kept beside the graders file, as the command does.
    """
    graders = _or_found(graders)
    contract, mapping = contract_of(graders, policy, judge), mapping_of(map)
    given, policy_path = path_or_records(cases), policy_for(graders, policy)
    if save and not (isinstance(given, Path) and isinstance(graders, str | PathLike)):
        raise UserError("A saved calibration names its files. Give the cases and graders as files.")
    with TemporaryDirectory() as name:
        folder = Path(name)
        if not isinstance(given, Path):
            with (folder / "cases.jsonl").open("wb") as lines:
                for case in cases_of(given, mapping, contract.masker):
                    # Rows with no id of their own may be several people's votes on one case.
                    own = {"id": None} if case.id.startswith("outputs[") else {}
                    lines.write(jsontext.dumps_record(as_output(case) | own) + b"\n")
            given, mapping = folder / "cases.jsonl", mapping_of(None)
        targets = Targets(
            Path(graders) if isinstance(graders, str | PathLike) else folder / "graders",
            policy_path if isinstance(policy_path, Path) else None,
            save,
        )
        files = LabelledFiles([given], Path(store or folder), mapping)
        return finished(calibrate_files(contract, files, Method(**method), targets))


def _or_found(graders: Graders | LoadedContract | None) -> Graders | LoadedContract:
    if (found := graders_here() if graders is None else graders) is None:
        raise UserError("There is no graders.yaml or graders.json here. Give the graders.")
    return found
