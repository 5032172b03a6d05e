"""`score_model`: a model gives a number on a scale, and a threshold makes it a verdict."""

from functools import partial
from math import isfinite
from pathlib import Path

from ..config import SettingError
from .chat import ChatJudge, ChatSettings
from .questions import ABSTAIN, ScoreQuestion


class ScoreSettings(ChatSettings, frozen=True, kw_only=True):
    range: tuple[float, float] = (0.0, 1.0)
    pass_threshold: float | None = None


class ScoreModel(ChatJudge[ScoreSettings]):
    settings_type = ScoreSettings

    def __init__(self, settings: ScoreSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        low, high = self.score_range = settings.range
        if not (low < high and isfinite(high - low)):
            raise SettingError("range", "give the lowest score and then the highest, as [0, 1].")
        if settings.pass_threshold is None or not low <= settings.pass_threshold <= high:
            raise SettingError(
                "pass_threshold", f"give the lowest score that passes, from {low:g} to {high:g}."
            )
        task = (
            'Reply with one JSON object and nothing else: {"reason": "...", "score": ...}. '
            f"The reason is one or two sentences. The score is a number from {low:g} to {high:g}"
            f"{', higher where the criterion is better met' if settings.rubric else ''}; or "
            f'"{ABSTAIN}" if what you were shown is not enough to decide.'
        )
        kind = partial(ScoreQuestion, range=settings.range, pass_threshold=settings.pass_threshold)
        self.define_question(kind, task, messages=self.turns())
