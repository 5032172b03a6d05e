"""The work of `explain`: finds a case, and explains it, exports it or asks its judges again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..policy.contract import Contract
from ..reporting.document import Condition, Document
from ..review.history import decided_case, decided_histories, find_cases
from ..schemas.jsontext import JsonObject
from ..streams.log import Log
from .bundle import write_bundle
from .explanation import Explanation, explain
from .explanation_text import explanation_lines, rerun_lines
from .rerun import Rerun, rerun


@dataclass
class Explained:
    explanation: Explanation
    # The folder that it was exported to, and the kinds of text that are masked there.
    bundle: Path | None = None
    masked: list[str] = field(default_factory=list)
    reruns: list[Rerun] = field(default_factory=list)

    def as_json(self) -> JsonObject:
        return self.explanation.as_json() | ({"reruns": self.reruns} if self.reruns else {})

    def as_document(self, full: bool = False) -> Document:
        decision = self.explanation.decision
        outcome = decision.disposition + ", vetoed" * decision.vetoed
        document = Document("explain", f"{decision.case_id}: {outcome}")
        if self.reruns or not self.bundle:
            document.body = [*explanation_lines(self.explanation, full), *rerun_lines(self.reruns)]
        if self.bundle:
            how = "To grade it again, run there: vetoline grade case.jsonl"
            document.warnings.append(f"Wrote {self.bundle}. {how}")
        if self.masked:
            effect = "A scan finds it again; any other grader sees only the marker."
            document.warnings.append(f"Masked: {', '.join(self.masked)}. {effect}")
        if any(one.answered < len(one.grades) for one in self.reruns):
            document.checks.append(Condition("rerun", "incomplete", "some calls failed"))
        return document


async def explain_cases(
    log: Log,
    wanted: str,
    contract: Callable[[], Contract],
    export: Path | None = None,
    reruns: int | None = None,
) -> list[Explained]:
    """`wanted` is a case's id or key, or a decision's id. A reused id gives several cases."""
    if not (export or reruns):
        histories = await decided_histories(log, wanted, await find_cases(log, wanted))
        return [Explained(explain(history)) for history in histories]
    history, _ = await decided_case(log, wanted)
    masked = write_bundle(history, export) if export else []
    again = await rerun(history, contract(), reruns) if reruns else []
    return [Explained(explain(history), export, masked, again)]
