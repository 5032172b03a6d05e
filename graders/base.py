"""The interface of a grader: it observes one thing and returns evidence.

What follows from an observation is the policy's business. Masking, capping and catching are
done once for all graders, in `running.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import msgspec

from ..schemas.jsontext import JsonObject, digest
from ..schemas.records import JudgeCall, Severity, Status
from .masking import Finder, Masker
from .spec import GraderSpec
from .templates import OUTPUT_TEXT, Template
from .view import View


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys that every grader has."""

    type: str
    name: Annotated[str, msgspec.Meta(pattern=r"\S", max_length=200)]
    severity: Severity = "major"
    owner: str | None = None
    slices: dict[str, list[str]] = {}
    applies: str | None = None
    # What it measures. A check and a judge that name the same one should agree.
    criterion: Annotated[str, msgspec.Meta(pattern=r"\S", max_length=200)] | None = None


class TextSettings(Settings, frozen=True, kw_only=True):
    """The keys of a grader that reads one text."""

    input: str = OUTPUT_TEXT


class Observation(msgspec.Struct, frozen=True):
    status: Status
    label: str | None = None
    # Whole and unmasked values: cutting one here could hide a secret from the masker.
    evidence: JsonObject = {}
    score: float | None = None
    call: JudgeCall | None = None


PASSED = Observation("pass", "pass")


def failed(**evidence: Any) -> Observation:
    return Observation("fail", "fail", evidence)


def abstained(**evidence: Any) -> Observation:
    return Observation("abstain", "abstain", evidence)


S = TypeVar("S", bound=Settings)


class Grader(ABC, Generic[S]):
    settings_type: ClassVar[type[Settings]]
    # Settings that may name a JSON or YAML file. The loader puts its content in their place.
    file_settings: ClassVar[tuple[str, ...]] = ()
    # Settings that do not shape the measurement, and so are not part of the version.
    unversioned: ClassVar[tuple[str, ...]] = ("name", "severity", "owner", "criterion")
    # Settings that the output is held to, and so should not be taken from the output itself.
    standards: Collection[str] = ()

    labels: Sequence[str] = ("pass", "fail")
    can_abstain: bool = False
    # A scan's finder: what it finds is masked in all that is published.
    finder: Finder | None = None
    # The kinds of personal data for which that finder takes the place of the default masking.
    governs: Collection[str] = ()
    # Its lowest and highest score, where a `multi` needs one; and the graders inside a `multi`.
    score_range: tuple[float, float] = (0.0, 1.0)
    parts: Mapping[str, "AnyGrader"] = {}
    # The tools whose definitions it holds. Every grader of its file is checked against them.
    defined_tools: Sequence[str] = ()

    def __init__(self, settings: S, folder: Path) -> None:
        """`folder` holds the graders file. Raise `SettingError` for a setting that is wrong."""
        self.settings = settings
        self.name = settings.name
        # All that it reads of a case, by name: `check` tries these and `explain` shows them.
        self.reads: dict[str, Template] = {}
        self.condition = None
        if settings.applies is not None:
            from .cel import CelCondition

            self.condition = CelCondition(settings.applies, "applies")

    def template(self, key: str, source: str) -> Template:
        self.reads[key] = Template(source, key)
        return self.reads[key]

    @property
    def reads_sample(self) -> bool:
        return any(template.reads_sample for template in self.reads.values())

    def depends_on(self) -> JsonObject:
        """All but the settings that can change a result: rule sets, code, library versions."""
        return {}

    def files(self) -> dict[str, str]:
        """The text of the files that it needs beside the graders file. A bundle carries them."""
        return {}

    def check_tool_names(self, defined: Sequence[str]) -> None:
        """Raise `SettingError` if it has a rule for a misspelling of one of these tools."""

    def warnings(self) -> list[str]:
        """What `check` should flag in a definition that is valid but unwise."""
        return [
            f'"{key}" reads the sample, so the graded output can choose what it is held to. '
            'Take it from "item".'
            for key, template in self.reads.items()
            if template.reads_sample and key.replace("[", ".").partition(".")[0] in self.standards
        ]

    async def close(self) -> None:
        """End any child processes. A later call may start them again."""
        for part in self.parts.values():
            await part.close()

    def definition(self) -> JsonObject:
        """The settings as a graders file would give them."""
        settings = msgspec.to_builtins(self.settings)
        return {key: value for key, value in settings.items() if value is not None}

    @cached_property
    def version(self) -> str:
        shaping = {k: v for k, v in self.definition().items() if k not in self.unversioned}
        condition = self.condition and self.condition.depends_on()
        return digest([shaping, self.depends_on(), condition])[:16]

    @cached_property
    def spec(self) -> GraderSpec:
        mask, every = Masker(personal=()).value, (self, *self.parts.values())
        return GraderSpec(
            name=self.name,
            version=self.version,
            settings=mask(self.definition()),
            reads=mask({key: template.source for key, template in self.reads.items()}),
            depends_on=mask(self.depends_on()),
            is_judge=isinstance(self, Judge),
            labels=list(self.labels),
            can_abstain=self.can_abstain,
            files=mask({path: text for one in every for path, text in one.files().items()}),
            scans=mask([one.definition() for one in every if one.finder]),
        )


class Check(Grader[S]):
    """A grader that computes its result in this process, with no call."""

    @abstractmethod
    def observe(self, view: View) -> Observation:
        """Grade one case. Raise `GradingError` if it cannot be measured."""


class IsolatedCheck(Grader[S]):
    """Runs code that may hang or crash, and so runs it in other processes."""

    @abstractmethod
    async def observe_all(self, views: Sequence[View]) -> Sequence[Observation | Exception]:
        """One result for each view, in order."""


class Judge(Grader[S]):
    """Puts a question that a model answers later, perhaps in another worker."""

    can_abstain = True

    @abstractmethod
    def ask(self, view: View) -> JsonObject | Observation:
        """The complete, masked question; or the observation, where no call is needed."""


AnyGrader = Grader[Any]
