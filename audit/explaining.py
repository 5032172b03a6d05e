"""The work of `explain`: finds a case, and explains it, exports it or asks its judges again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..policy.contract import Contract
from ..reporting.document import Condition, Document
from ..review.history import History, find_cases, history_of
from ..schemas.errors import UserError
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
    """By case id, case key or decision id. An id that was reused gives several."""
    histories = await _histories(log, wanted)
    if (export or reruns) and len(histories) > 1:
        keys = ", ".join(history.decision.case_key for history in histories[:5])
        raise UserError(f"{len(histories)} cases have this id. Name one by its key: {keys}.")
    return [
        Explained(
            explain(history),
            export,
            write_bundle(history, export) if export else [],
            await rerun(history, contract(), reruns) if reruns else [],
        )
        for history in histories
    ]


async def _histories(log: Log, wanted: str) -> list[History]:
    found = [await history_of(log, *place) for place in (await find_cases(log, wanted)).items()]
    if decided := [history for history in found if history.decisions]:
        return decided
    where = "on Kafka" if log.host == "kafka" else "in this run of the store"
    cure = "It may still be open, or be unreadable, expired or left out by sampling."
    if log.host == "store" and (runs := (await find_cases(log.across_runs(), wanted)).values()):
        cure = f"Run {max(runs)} has one: add --run {max(runs)}."
    raise UserError(f'There is no decision for "{wanted}" {where}. {cure}')
