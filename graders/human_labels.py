"""Reads what people said of a case. A label that cannot be understood is never guessed at."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from ..schemas import jsontext
from ..schemas.errors import UserError, did_you_mean, quoted
from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.labels import DISPOSITION
from .base import AnyGrader
from .masking import Masker
from .masking.evidence import publishable

Verdict = Literal["pass", "fail"]

CAUSES = (
    "ambiguous_rubric",
    "missing_evidence",
    "wrong_human_label",
    "wrong_template_field",
    "judge_misapplied_rubric",
    "output_exploits_judge",
    "policy_misread_result",
)
# The `by` of a label that no person gave.
MODEL = "model"
_VERDICTS: dict[str, Verdict] = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "1", "1.0"), "pass"),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "0", "0.0"), "fail"),
}
# So that "policy misread a valid result" names its cause too.
_FILLERS = ("the", "a", "valid")
_PARTS = ("label", "by", "rationale", "score", "cause")
_KNOWN_MAX = 4096


class BadLabel(Exception):
    """A label cannot be understood. The caller adds the row to the message."""


class Vote(NamedTuple):
    """One person's label or score for one criterion."""

    label: Verdict | None
    by: str = ""
    # Raw: few are shown, and masking them all would take longer than grading.
    rationale: str = ""
    score: float | None = None
    cause: str | None = None


class Truth(NamedTuple):
    # The majority's. None for a tie, and where people gave only scores.
    label: Verdict | None
    votes: tuple[Vote, ...]

    @classmethod
    def of(cls, votes: Iterable[Vote]) -> "Truth":
        """A person's later vote corrects their earlier one."""
        kept = tuple({vote.by or number: vote for number, vote in enumerate(votes)}.values())
        lead = sum((vote.label == "pass") - (vote.label == "fail") for vote in kept)
        return cls("pass" if lead > 0 else "fail" if lead < 0 else None, kept)

    def joined(self, later: "Truth") -> "Truth":
        """With the votes of another row for the same case. A row given twice counts once."""
        return Truth.of([*self.votes, *(vote for vote in later.votes if vote not in self.votes)])

    @property
    def is_tie(self) -> bool:
        return self.label is None and any(vote.label for vote in self.votes)

    @property
    def rationale(self) -> str:
        return next((v.rationale for v in self.votes if v.rationale and v.label == self.label), "")

    @property
    def cause(self) -> str | None:
        return next((vote.cause for vote in reversed(self.votes) if vote.cause), None)

    @property
    def score(self) -> float | None:
        scores = [vote.score for vote in self.votes if vote.score is not None]
        return sum(scores) / len(scores) if scores else None


# By criterion.
Truths = Mapping[str, Truth]


class LabelReader:
    def __init__(
        self, graders: Sequence[AnyGrader], masker: Masker, ignored: Collection[str] = ()
    ) -> None:
        names = [grader.name for grader in graders]
        if DISPOSITION in names:
            raise UserError(f'Labels call the policy "{DISPOSITION}". Rename that grader.')
        self._criteria = dict.fromkeys([*names, DISPOSITION])
        self._ignored = {_folded(name) for name in ignored}
        self._masker = masker
        self._ambiguous = {g.name: words for g in graders if (words := _ambiguous_words(g))}
        # Labels come in few combinations, and cases with the same ones share the result.
        self._known = lru_cache(_KNOWN_MAX)(lambda written: self._read(jsontext.loads(written)))
        self._criterion = lru_cache(_KNOWN_MAX)(self._criterion)
        self._text = lru_cache(_KNOWN_MAX)(self._text)

    def read(self, labels: JsonObject) -> Truths:
        return self._known(jsontext.dumps(labels))

    def _read(self, labels: JsonObject) -> Truths:
        """A sheet gives a label's parts in columns such as `labels.NAME.by`."""
        truths: dict[str, Truth] = {}
        given: dict[str, list[Json]] = {}
        parts: dict[str, JsonObject] = {}
        for key, value in labels.items():
            name, part = self._criterion(key)
            if name is None or _is_blank(value):
                continue
            if part:
                parts.setdefault(name, {})[part] = value
            elif name in given:
                raise BadLabel(f'it has two labels for "{name}". Keep one.')
            else:
                given[name] = _entries(value)
        for name in {**given, **parts}:
            entries, shared = given.get(name) or [{}], parts.get(name)
            votes = (self._vote(name, entry, shared or {}) for entry in entries)
            if cast := [vote for vote in votes if vote.label or vote.score is not None]:
                truths[name] = Truth.of(cast)
        return truths

    def _criterion(self, key: str) -> tuple[str | None, str | None]:
        head, _, tail = key.rpartition(".")
        readings = [(key, None), *([(head, _folded(tail))] if _folded(tail) in _PARTS else [])]
        for name, part in readings:
            if _folded(name) in self._ignored:
                return None, None
            alike = [known for known in self._criteria if _folded(known) == _folded(name)]
            if name in alike or len(alike) == 1:
                return name if name in alike else alike[0], part
        name = self._shown(readings[-1][0])
        raise BadLabel(
            f'it has a label for "{name}", which is no grader.{did_you_mean(name, self._criteria)} '
            f"Use one of {quoted(self._criteria)}, or pass --ignore-label."
        )

    def _vote(self, name: str, entry: Json, shared: JsonObject) -> Vote:
        own = entry if isinstance(entry, dict) else {"label": entry}
        fields = shared | {_folded(key): v for key, v in own.items() if not _is_blank(v)}
        if own and not any(_folded(key) in ("label", "score") for key in (*own, *shared)):
            raise BadLabel(f'its label for "{name}" has no "label". Add "pass" or "fail".')
        return Vote(
            self._verdict(name, fields["label"]) if "label" in fields else None,
            self._text(as_text(fields["by"]).strip()) if "by" in fields else "",
            as_text(fields["rationale"]) if "rationale" in fields else "",
            self._score(name, fields["score"]) if "score" in fields else None,
            self._cause(name, fields["cause"]) if "cause" in fields else None,
        )

    def _verdict(self, name: str, value: Json) -> Verdict:
        word = as_text(value).strip().casefold()
        if word in self._ambiguous.get(name, ()):
            problem = "which that grader uses the other way round"
        elif word in _VERDICTS:
            return _VERDICTS[word]
        else:
            problem = "which is not a verdict"
        raise BadLabel(
            f'its label for "{name}" is "{self._shown(value)}", {problem}. '
            'Write "pass" or "fail", or leave it empty.'
        )

    def _score(self, name: str, value: Json) -> float:
        try:
            score = float(as_text(value))
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            raise BadLabel(
                f'its score for "{name}" is "{self._shown(value)}". Write a number, such as 3.5.'
            )
        return score

    def _cause(self, name: str, value: Json) -> str:
        words = [word for word in _folded(as_text(value)).split("_") if word not in _FILLERS]
        if (cause := "_".join(words)) not in CAUSES:
            raise BadLabel(
                f'its cause for "{name}" is "{self._shown(value)}". Use one of {quoted(CAUSES)}.'
            )
        return cause

    def _text(self, text: str) -> str:
        return publishable(text, self._masker)

    def _shown(self, value: Json) -> str:
        return self._text(as_text(value))[:60]


def is_yes(value: Json) -> bool | None:
    """A flag as a sheet or JSON spells it; None if it is neither yes nor no."""
    verdict = _VERDICTS.get(as_text(value).strip().casefold())
    return None if verdict is None else verdict == "pass"


@lru_cache(_KNOWN_MAX)
def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _is_blank(value: Json) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _entries(value: Json) -> list[Json]:
    if isinstance(value, str) and value.lstrip()[0] in "[{":
        try:
            value = jsontext.loads(value.encode())
        except ValueError:
            return [value]
    return value if isinstance(value, list) else [value]


def _ambiguous_words(grader: AnyGrader) -> set[str]:
    """If a judge fails a case by saying "yes", a person's "yes" could mean either verdict."""
    passing = {as_text(label).casefold() for label in grader.definition().get("passing_labels", ())}
    own = {label.casefold() for label in grader.labels} if passing else set()
    inverted = any(_VERDICTS.get(word) == ("fail" if word in passing else "pass") for word in own)
    if not inverted or own <= {"pass", "fail"}:
        return set()
    return {word for word in _VERDICTS if not word.startswith(("pass", "fail"))}
