"""Rounds of sentinels: their cases, when the next is due, and what the last one showed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ...policy.contract import Contract
from ...schemas import jsontext
from ...schemas.labels import DISPOSITION
from ...schemas.records import Case, Decision
from ...schemas.times import Timestamp, seconds_between
from .findings import Kind, Lifted, Symptom
from .graders import is_refused

# The subject where a sentinel got no decision at all.
PIPELINE = "pipeline"
_NAMED_MAX = 5


def round_of(sentinels: Sequence[Case], at: Timestamp) -> list[Case]:
    """Each round has new keys, which no output can have. So a client cannot answer for a
    sentinel, and no judge reuses an earlier answer."""
    return [
        replace(
            case,
            id=f"sentinel:{case.id}:{at}",
            case_key=jsontext.digest({"sentinel": case.case_key, "at": at}),
            conversation_id=None,
            received_at=at,
        )
        for case in sentinels
    ]


def rounds_digest(contract: Contract) -> str:
    """A digest of everything that shapes a round's results."""
    versions = [grader.version for grader in contract.graders]
    sentinels = [[case.case_key, case.labels, case.slices] for case in contract.sentinels]
    return jsontext.digest([contract.policy.ref.digest, versions, sentinels])


class _Sent(Struct):
    name: str
    case_id: str
    expected: dict[str, str]
    # By grader, once it is back.
    got: dict[str, str] | None = None


class Rounds(Struct):
    # Of the sentinels and graders. When it changes, a round is due at once.
    digest: str = ""
    sent_at: Timestamp | None = None
    # Only time in which the monitor was up to date counts against a round.
    waited_s: float = 0.0
    sent: dict[str, _Sent] = {}
    settled: bool = True
    # Of the last finished round. They are reported until the next one finishes.
    findings: list[Symptom] = []
    # The sentinels that each open alert began with.
    told: dict[str, list[str]] = {}

    def is_due(self, digest: str, every_s: float, now: Timestamp) -> bool:
        if self.sent_at is None or digest != self.digest:
            return True
        # Either way, so that a clock that was set back does not put off the next round.
        return self.settled and abs(seconds_between(self.sent_at, now)) >= every_s

    def begin(self, digest: str, names: Sequence[str], cases: Sequence[Case]) -> None:
        self.digest, self.sent_at, self.waited_s = digest, cases[0].received_at, 0.0
        self.settled = False
        self.sent = {
            case.case_key: _Sent(name, case.id, case.labels)
            for name, case in zip(names, cases, strict=True)
        }

    def is_out(self, case: Case) -> bool:
        return case.case_key in self.sent and self.sent[case.case_key].got is None

    def add(self, decision: Decision) -> None:
        if sent := self.sent.get(decision.case_key):
            # A call that the cap refused says nothing of the judge, and has an alert of its own.
            sent.got = {g.grader: g.status for g in decision.grades if not is_refused(g)}
            if len(sent.got) == len(decision.grades):
                sent.got[DISPOSITION] = decision.disposition

    def review(self, patience_s: float, lifted: Lifted) -> Iterator[Symptom]:
        is_back = all(sent.got is not None for sent in self.sent.values())
        if self.sent and (is_back or self.waited_s >= patience_s):
            self.settled, self.findings = True, list(self._findings(lifted))
        yield from self.findings

    def _findings(self, lifted: Lifted) -> Iterator[Symptom]:
        told, self.told = self.told, {}
        for (kind, subject), wrong in self._wrong().items():
            key, names = f"{kind} {subject}", [sent.name for sent in wrong]
            # Whoever lifted the freeze had not seen these. The alert ends, and begins again.
            if (kind, subject) in lifted and key in told and not set(names) <= set(told[key]):
                continue
            self.told[key] = told.get(key, names)
            message = self._message(kind, subject, wrong)
            cases = [f"{key} {sent.case_id}" for key, sent in self.sent.items() if sent in wrong]
            yield Symptom(kind, subject, message, cases)

    def _wrong(self) -> dict[tuple[Kind, str], list[_Sent]]:
        wrong: dict[tuple[Kind, str], list[_Sent]] = defaultdict(list)
        for sent in self.sent.values():
            if sent.got is None:
                wrong[Kind.SENTINEL_MISSING, PIPELINE].append(sent)
                continue
            for grader, label in sent.expected.items():
                # In a rolling deployment, an older worker may not have this grader yet.
                got = sent.got.get(grader, label)
                if got in ("error", "incomplete"):
                    wrong[Kind.SENTINEL_MISSING, grader].append(sent)
                elif got != label:
                    wrong[Kind.SENTINEL_CHANGED, grader].append(sent)
        return wrong

    def _message(self, kind: Kind, subject: str, wrong: list[_Sent]) -> str:
        share = f"{len(wrong)} of {len(self.sent)} sentinels"
        who = "The policy" if subject == DISPOSITION else subject
        if kind == Kind.SENTINEL_MISSING:
            if subject == PIPELINE:
                return f"{share} did not come back. See that checks and resolver are running."
            return f"{who} gave no verdict on {share}."
        named = ", ".join(
            f"{sent.name} is labelled {sent.expected[subject]} and got {sent.got[subject]}"
            for sent in wrong[:_NAMED_MAX]
            if sent.got
        )
        return f"{who} is wrong on {share}: {named}."
