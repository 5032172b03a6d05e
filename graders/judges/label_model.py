"""`label_model`: a model picks one of the grader's labels."""

from functools import partial
from pathlib import Path

from ...schemas.errors import quoted
from ...schemas.jsontext import as_text
from ..config import SettingError
from .chat import ChatJudge, ChatSettings
from .questions import ABSTAIN, LabelQuestion
from .replies import folded

# YAML reads 1 and true as a number and a boolean.
Label = str | int | bool


class LabelSettings(ChatSettings, frozen=True, kw_only=True):
    labels: list[Label] | None = None
    passing_labels: list[Label] | None = None


class LabelModel(ChatJudge[LabelSettings]):
    settings_type = LabelSettings

    def __init__(self, settings: LabelSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        given = ["pass", "fail"] if settings.labels is None else [*map(as_text, settings.labels)]
        by_folded = {folded(label): label for label in given}
        if len(by_folded) < len(given) or "" in by_folded:
            raise SettingError("labels", "one is empty or repeated; letter case does not count.")
        by_folded.pop(ABSTAIN, None)
        if not by_folded:
            raise SettingError("labels", "give the labels that the judge may choose from.")
        self.labels = list(by_folded.values())
        passing = settings.passing_labels
        if passing is None and by_folded.keys() == {"pass", "fail"}:
            passing = ["pass"]
        if not passing or any(folded(as_text(label)) not in by_folded for label in passing):
            raise SettingError("passing_labels", f"give one or more of {quoted(self.labels)}.")
        self._passing = [by_folded[folded(as_text(label))] for label in passing]
        meaning = f"one of {quoted(self.labels)}"
        if self.labels == ["pass", "fail"] and settings.rubric:
            meaning = '"pass" if the criterion is met, "fail" if it is not'
        task = (
            'Reply with one JSON object and nothing else: {"reason": "...", "label": "..."}. '
            f"The reason is one or two sentences. The label is {meaning}; or "
            f'"{ABSTAIN}" if what you were shown is not enough to decide.'
        )
        kind = partial(LabelQuestion, labels=self.labels, passing_labels=self._passing)
        self.define_question(kind, task, messages=self.turns())

    def warnings(self) -> list[str]:
        never_fails = ["every label passes, so it can never fail."]
        return super().warnings() + (never_fails if {*self._passing} == {*self.labels} else [])
