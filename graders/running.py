"""Runs graders. Whatever one raises becomes an `error` grade, and all evidence is masked."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ..schemas.jsontext import JsonObject
from ..schemas.records import Grade, Severity
from .base import AnyGrader, Check, IsolatedCheck, Judge, Observation
from .errors import GradingError
from .masking import Masker
from .masking.evidence import publishable
from .spec import NOT_APPLICABLE, UNSUPPORTED_SLICE
from .view import WITHHELD, View

AnyCheck = Check[Any] | IsolatedCheck[Any]


async def run_check(check: AnyCheck, views: Sequence[View]) -> list[Grade]:
    """One grade for each view, in order."""
    if check.condition is None and not check.settings.slices:
        observations = await observe_all(check, views)
    else:
        gates = [_excluded(check, view) for view in views]
        fit = [view for view, gate in zip(views, gates, strict=True) if gate is None]
        results = iter(await observe_all(check, fit))
        observations = [gate or next(results) for gate in gates]
    grades, last, shared = [], None, None
    for seen, view in zip(observations, views, strict=True):
        # Most cases pass with one and the same observation, and can share its grade.
        if seen is last:
            grades.append(shared)
        elif seen.evidence:
            grades.append(grade_of(check, _without_named_secrets(check, seen, view), view.masker))
        else:
            last, shared = seen, grade_of(check, seen, view.shared_masker)
            grades.append(shared)
    return grades


def ask(judge: Judge[Any], view: View) -> JsonObject | Grade:
    """The judge's question, or its grade where the case needs no call."""
    try:
        asked = _excluded(judge, view) or judge.ask(view)
    except Exception as error:
        asked = errored(error)
    return grade_of(judge, asked, view.masker) if isinstance(asked, Observation) else asked


def grade_of(grader: AnyGrader, seen: Observation, masker: Masker) -> Grade:
    return make_grade(grader.name, grader.version, grader.settings.severity, seen, masker)


def make_grade(
    grader: str, version: str, severity: Severity, seen: Observation, masker: Masker
) -> Grade:
    evidence = publishable(seen.evidence, masker) if seen.evidence else {}
    return Grade(
        grader, version, seen.status, seen.label, seen.score, severity, evidence, seen.call
    )


def errored(error: Exception) -> Observation:
    if isinstance(error, GradingError):
        return Observation("error", None, {"code": error.code, "message": str(error)})
    message = f"{type(error).__name__}: {error}"
    return Observation("error", None, {"code": "grader_raised", "message": message})


def _without_named_secrets(check: AnyCheck, seen: Observation, view: View) -> Observation:
    """Withhold evidence about a field such as `item.api_key`, whose name alone marks a secret."""
    for template in check.reads.values():
        for field in template.fields if not template.is_output_text else ():
            with suppress(GradingError):
                value = field.value(view)
                if isinstance(value, str | int) and field.masked(view) != view.masker.value(value):
                    code = {"code": seen.evidence["code"]} if "code" in seen.evidence else {}
                    return replace(seen, evidence={**code, "message": WITHHELD})
    return seen


async def observe_all(check: AnyCheck, views: Sequence[View]) -> list[Observation]:
    if isinstance(check, IsolatedCheck):
        results = await check.observe_all(views)
        return [errored(one) if isinstance(one, Exception) else one for one in results]
    return [observe(check, view) for view in views]


def observe(check: Check[Any], view: View) -> Observation:
    try:
        return check.observe(view)
    except Exception as error:
        return errored(error)


def _excluded(grader: AnyGrader, view: View) -> Observation | None:
    """The observation for a case that the grader is not meant for, or not fit for."""
    try:
        if grader.condition is not None and not grader.condition.holds(view):
            return Observation("skipped", NOT_APPLICABLE)
    except Exception as error:
        return errored(error)
    for name, supported in grader.settings.slices.items():
        found = view.slices.get(name)
        if found not in supported:
            evidence = {"slice": name, "found": found, "supported": supported}
            return Observation("abstain", UNSUPPORTED_SLICE, evidence)
    return None
