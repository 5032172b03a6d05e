"""`text_similarity` with the metric `cosine`: a judge, because embeddings take a call."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from ..base import Observation, abstained
from ..errors import GradingError
from ..templates import OUTPUT_TEXT
from ..view import View
from .prompting import too_long
from .questions import CosineQuestion
from .remote import RemoteJudge, RemoteSettings


class CosineSettings(RemoteSettings, frozen=True, kw_only=True):
    input: str = OUTPUT_TEXT
    reference: str
    evaluation_metric: str
    pass_threshold: Annotated[float, Meta(ge=-1, le=1)]
    embedding_model: str = "text-embedding-3-large"


class Cosine(RemoteJudge[CosineSettings]):
    settings_type = CosineSettings

    def __init__(self, settings: CosineSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self.template("input", settings.input)
        self.template("reference", settings.reference)

    def warnings(self) -> list[str]:
        # The metric is symmetric, and saved graders often have the output in `reference`.
        return super().warnings() if self.reads["input"].reads_sample else []

    def question(self, view: View) -> CosineQuestion | Observation:
        settings = self.settings
        text, reference = (template.masked_text(view) for template in self.reads.values())
        if not self.reads["reference"].required_text(view).strip():
            raise GradingError("empty_reference", f"The reference {settings.reference} is empty.")
        if not text.strip():
            return abstained(code="empty_input", reason="Empty text has no embedding.")
        if (chars := len(text) + len(reference)) > settings.evidence_chars_max:
            return too_long(chars, settings.evidence_chars_max)
        return CosineQuestion(
            model=settings.embedding_model,
            texts=(text, reference),
            pass_threshold=settings.pass_threshold,
        )
