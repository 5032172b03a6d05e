"""`multi`: a formula over the scores of other graders. It is a judge only if one of them is."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..schemas.jsontext import JsonObject
from ..schemas.records import Case
from .base import AnyGrader, Check, Grader, IsolatedCheck, Judge, Observation, Settings, abstained
from .config import SettingError
from .errors import GradingError
from .formula import Formula, formula
from .judges.questions import MultiQuestion, ObservedPart, OwnCode, Part
from .judges.remote import RemoteJudge
from .judges.votes import scored, summary
from .masking import Masker
from .masking.evidence import publishable
from .running import errored, observe, observe_all
from .spec import as_part
from .view import View

_PARTS_MAX_FOR_FULL_MARKS = 12


class MultiSettings(Settings, frozen=True, kw_only=True):
    graders: Annotated[dict[str, JsonObject], msgspec.Meta(min_length=1)]
    calculate_output: str
    pass_threshold: float | None = None


class Multi(Grader[MultiSettings]):
    settings_type = MultiSettings
    parts: Mapping[str, Any]
    # The parts count through their versions, which leave out their operational settings.
    unversioned = (*Grader.unversioned, "graders")

    def __init__(
        self, settings: MultiSettings, folder: Path, parts: Mapping[str, AnyGrader]
    ) -> None:
        super().__init__(settings, folder)
        self.parts = parts
        self.formula = formula(settings.calculate_output, tuple(parts))
        threshold = settings.pass_threshold
        self.threshold = self._full_marks() if threshold is None else threshold
        self.can_abstain = any(part.can_abstain for part in parts.values())
        for key, part in parts.items():
            self.reads |= {f"graders.{key}.{name}": read for name, read in part.reads.items()}

    @property
    def reads_sample(self) -> bool:
        return any(part.reads_sample for part in self.parts.values())

    def definition(self) -> JsonObject:
        parts = {key: as_part(part.definition()) for key, part in self.parts.items()}
        return super().definition() | {"graders": parts}

    def depends_on(self) -> JsonObject:
        return {key: part.version for key, part in self.parts.items()}

    def warnings(self) -> list[str]:
        found = [f"graders.{key}: {w}" for key, part in self.parts.items() for w in part.warnings()]
        if self.settings.pass_threshold is None:
            found.append(
                f'it has no "pass_threshold", so only full marks ({self.threshold:g}) pass.'
            )
        return found

    def _full_marks(self) -> float:
        """The formula's highest value. It is the default threshold, as OpenAI's had none."""
        values = set()
        if len(self.parts) <= _PARTS_MAX_FOR_FULL_MARKS:
            for corner in product(*(part.score_range for part in self.parts.values())):
                with suppress(GradingError):
                    values.add(self.formula.value(dict(zip(self.parts, corner, strict=True))))
        if len(values) < 2:
            raise SettingError("pass_threshold", "give the lowest result that passes.")
        return max(values)


class MultiCheck(Multi, Check[MultiSettings]):
    def observe(self, view: View) -> Observation:
        seen = {key: observe(part, view) for key, part in self.parts.items()}
        return combined(seen, self.formula, self.threshold)


class MultiIsolated(Multi, IsolatedCheck[MultiSettings]):
    async def observe_all(self, views: Sequence[View]) -> list[Observation]:
        columns = await asyncio.gather(*(observe_all(p, views) for p in self.parts.values()))
        return [
            combined(dict(zip(self.parts, row, strict=True)), self.formula, self.threshold)
            for row in zip(*columns, strict=True)
        ]


class MultiJudge(Multi, Judge[MultiSettings]):
    def ask(self, view: View) -> JsonObject | Observation:
        asked = {key: _ask(part, view) for key, part in self.parts.items()}
        seen = {key: one for key, one in asked.items() if isinstance(one, Observation)}
        if undecided := _undecided(seen):
            return undecided
        parts = {
            key: _stored(one, view.masker) if isinstance(one, Observation) else one
            for key, one in asked.items()
        }
        source = self.settings.calculate_output
        return msgspec.to_builtins(
            MultiQuestion(parts=parts, calculate_output=source, pass_threshold=self.threshold)
        )


def multi_of(settings: MultiSettings, folder: Path, parts: Mapping[str, AnyGrader]) -> Multi:
    if any(isinstance(part, Judge) for part in parts.values()):
        return MultiJudge(settings, folder, parts)
    if any(isinstance(part, IsolatedCheck) for part in parts.values()):
        return MultiIsolated(settings, folder, parts)
    return MultiCheck(settings, folder, parts)


def combined(seen: Mapping[str, Observation], formula: Formula, threshold: float) -> Observation:
    """A part with no score of its own counts 1 if it passed and 0 if it failed."""
    if undecided := _undecided(seen):
        return undecided
    scores = {
        key: float(one.status == "pass") if one.score is None else one.score
        for key, one in seen.items()
    }
    parts = {key: summary(one) | {"score": scores[key]} for key, one in seen.items()}
    for key, one in seen.items():
        if one.score is not None:  # Its own threshold plays no part, and may be ours.
            for unused in ("status", "label", "pass_threshold"):
                parts[key].pop(unused, None)
    try:
        score = formula.value(scores)
    except GradingError as error:
        return Observation("error", None, errored(error).evidence | {"parts": parts})
    return scored(score, threshold, {"reason": f"The formula gives {score:g}.", "parts": parts})


async def run_own_code(part: AnyGrader | None, asked: OwnCode, masker: Masker) -> Observation:
    if not isinstance(part, IsolatedCheck) or part.version != asked.version:
        message = "This worker's graders file has other code than the case began with. Retry it."
        return errored(GradingError("other_version", message))
    case = Case(id="", case_key="", item=asked.item, sample=asked.sample, received_at="")
    return (await observe_all(part, [View(case, masker)]))[0]


def _undecided(seen: Mapping[str, Observation]) -> Observation | None:
    """The multi's error or abstention, if one of its parts gave no score."""
    for statuses in (("error",), ("abstain", "skipped")):
        for key, one in seen.items():
            if one.status in statuses:
                parts = {name: summary(part) for name, part in seen.items()}
                evidence = one.evidence | {"part": key, "parts": parts}
                if one.status == "error":
                    return Observation("error", None, evidence)
                return abstained(**evidence)
    return None


def _ask(part: AnyGrader, view: View) -> Part | Observation:
    if isinstance(part, RemoteJudge):
        try:
            return part.question(view)
        except Exception as error:
            return errored(error)
    if isinstance(part, Check):
        return observe(part, view)
    # Code may hang, so it runs beside the calls. A request holds no raw text, and code that
    # compared two markers would take different values for equal.
    if view.has_masked_text:
        reason = "The case has masked values, which code beside a judge cannot be given."
        return abstained(code="masked", reason=reason)
    return OwnCode(version=part.version, item=view.item, sample=view.sample)


def _stored(seen: Observation, masker: Masker) -> ObservedPart:
    evidence = publishable(seen.evidence, masker)
    return ObservedPart(status=seen.status, label=seen.label, score=seen.score, evidence=evidence)
