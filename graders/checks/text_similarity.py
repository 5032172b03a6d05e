"""`text_similarity`: the text is close enough to a reference."""

from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from ...schemas.errors import did_you_mean, quoted
from ...schemas.jsontext import Json, JsonObject
from ..base import Check, Observation, TextSettings
from ..config import SettingError
from ..errors import GradingError
from ..view import View
from .setting import Setting, of
from .similarity import METRICS, words

Threshold = Annotated[float, Meta(ge=0, le=1)]


class TextSimilaritySettings(TextSettings, frozen=True, kw_only=True):
    reference: str
    evaluation_metric: str
    pass_threshold: Json = None


class TextSimilarity(Check[TextSimilaritySettings]):
    settings_type = TextSimilaritySettings

    def __init__(self, settings: TextSimilaritySettings, folder: Path) -> None:
        super().__init__(settings, folder)
        name = self._metric_name = settings.evaluation_metric.strip().lower()
        if name not in METRICS:
            known = [*METRICS, "cosine"]
            problem = f'"{name}" is not known.{did_you_mean(name, known)}'
            raise SettingError("evaluation_metric", f"{problem} Use one of {quoted(known)}.")
        self._metric = METRICS[name]
        if self._metric.library and find_spec(self._metric.library) is None:
            problem = f"\"{name}\" needs an extra. Run: pip install 'vetoline[text]'"
            raise SettingError("evaluation_metric", problem)
        if settings.pass_threshold is None:
            raise SettingError("", '"pass_threshold" is missing. Add the lowest score to pass.')
        self._input = self.template("input", settings.input)
        self._reference = self.template("reference", settings.reference)
        self._threshold = Setting(self, "pass_threshold", settings.pass_threshold, of(Threshold))
        self.standards = ["pass_threshold", *(["reference"] if self._input.reads_sample else [])]

    def depends_on(self) -> JsonObject:
        library = self._metric.library
        return {library: version(library)} if library else {}

    def observe(self, view: View) -> Observation:
        threshold = self._threshold.get(view)
        text, reference = self._input.text(view), self._reference.required_text(view)
        score = self._score(text, reference)
        if score >= threshold:
            return Observation("pass", "pass", score=score)
        evidence = {"metric": self._metric_name, "pass_threshold": threshold}
        evidence |= {"reference": reference, "actual": text}
        return Observation("fail", "fail", evidence, score)

    def _score(self, text: str, reference: str) -> float:
        if max(len(text), len(reference)) > self._metric.chars_max:
            limit = f"{self._metric.chars_max:,} characters"
            raise GradingError("past_limit", f"{self._metric_name} takes texts of up to {limit}.")
        if not words(reference):
            if self._reference.reads_sample:
                return 0.0
            raise GradingError("bad_value", "The reference has no words to compare with.")
        # Rounded, so that a score of 0.9 is not a hair under a threshold of 0.9.
        return round(float(self._metric.score(text, reference)), 12)
