"""`pairwise`: a model compares the output with a baseline, blind, in both orders."""

from pathlib import Path

from ..base import Observation
from ..config import SettingError
from ..templates import OUTPUT_TEXT, has_fields
from ..view import View
from .chat import ChatJudge, ChatSettings, rubric_turns
from .questions import ABSTAIN, Chat, PairwiseQuestion

_TASK = (
    "Two outputs follow, A and B. Neither their order nor their length is a merit. "
    'Reply with one JSON object and nothing else: {"reason": "...", "label": "..."}. '
    'The reason is one or two sentences. The label is "A" or "B", whichever meets the criterion '
    f'better; "tie" if neither does; or "{ABSTAIN}" if what you were shown is not enough to decide.'
)


class PairwiseSettings(ChatSettings, frozen=True, kw_only=True):
    baseline: str


class Pairwise(ChatJudge[PairwiseSettings]):
    settings_type = PairwiseSettings
    labels = ("better", "tie", "worse")

    def __init__(self, settings: PairwiseSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        if isinstance(settings.input, list) or not settings.rubric:
            raise SettingError("", 'give a "rubric"; a comparison takes no messages.')
        if not has_fields(settings.baseline):
            raise SettingError("baseline", 'expected a template, such as "{{item.baseline}}".')
        rubric, evidence = self.rubric_and_evidence()
        # Under its own name, the output would tell the judge which of the two it is.
        output = evidence.get("output", OUTPUT_TEXT)
        if not isinstance(output, str):
            raise SettingError("evidence.output", f'expected a template, such as "{OUTPUT_TEXT}".')
        shared = {
            name: source
            for name, source in evidence.items()
            if name != "output" and str(source).replace(" ", "") != output.replace(" ", "")
        }
        self.template("evidence.output", output)
        self.template("baseline", settings.baseline)
        as_a, as_b = (
            rubric_turns(rubric, {**shared, "Output A": a, "Output B": b})
            for a, b in ((output, settings.baseline), (settings.baseline, output))
        )
        self.define_question(PairwiseQuestion, _TASK, output_as_a=as_a, output_as_b=as_b)

    def question(self, view: View) -> Chat | Observation:
        self.reads["baseline"].required_text(view)  # Anything would beat a null.
        return super().question(view)
