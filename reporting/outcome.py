"""What a run of `grade` or `demo` came to, as tables or as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from ..analytics.summary import Count, Summary
from ..graders.masking import Masker
from ..policy.file import Sampling
from ..policy.sampling import stands_for_all
from ..readers import describe_skipped
from ..schemas.jsontext import JsonObject
from ..schemas.records import STATUSES, DeadLetter
from ..streams.embedded.seen import ReusedId
from .terminal import Cell, note, say, styled, table
from .wording import counted, dollars, percent

_EXAMPLES_MAX = 5


@dataclass
class Rejects:
    """The input that did not become a case of its own."""

    masker: Masker = field(default_factory=Masker)
    unreadable: int = 0
    examples: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, letters: Sequence[DeadLetter]) -> None:
        self.unreadable += len(letters)
        for letter in letters[: _EXAMPLES_MAX - len(self.examples)]:
            self.examples.append(self.masker.text(f"{letter.position}: {letter.message}"))

    def tell(self, options: str) -> None:
        for line in describe_skipped(self.skipped):
            note(f"Left out {line}")
        if self.unreadable:
            note(
                f"{counted(self.unreadable, 'record')} could not be read. "
                f"For all of them: vetoline retry --dead-letters --list{options}"
            )
            for example in self.examples:
                note(f"  {example}")


@dataclass
class Outcome:
    policy_id: str
    rejects: Rejects
    summary: Summary = field(default_factory=Summary)
    run: int | None = None
    repeats: int = 0
    reused_ids: int = 0
    reused_id_examples: list[str] = field(default_factory=list)
    screened: int = 0

    @property
    def is_incomplete(self) -> bool:
        return bool(self.rejects.unreadable or self.summary.dispositions["incomplete"].cases)

    def note_reuses(self, reused: Sequence[ReusedId]) -> None:
        self.reused_ids += len(reused)
        for one in reused[: _EXAMPLES_MAX - len(self.reused_id_examples)]:
            text = f'"{one.id}" at {one.first} and {one.again}'
            self.reused_id_examples.append(self.rejects.masker.text(text))

    def allow_for(self, sampling: Sampling) -> None:
        if self.screened:
            total = self.summary.total
            self.summary.stands_for_all = stands_for_all(sampling, total.cases, total.weight)

    def plumbing(self) -> str | None:
        """A sentence, if nearly every record is unreadable, or fails or errs for one cause."""
        unreadable = self.rejects.unreadable
        read = self.summary.total.cases + self.screened + self.repeats
        if unreadable and unreadable >= 9 * read:
            first = self.rejects.examples[0]
            return f"{unreadable:,} of {unreadable + read:,} records could not be read: {first}"
        return self.summary.plumbing()

    def as_json(self) -> JsonObject:
        return {
            **self.summary.as_json(),
            "plumbing": self.plumbing(),
            "unreadable": self.rejects.unreadable,
            "repeats": self.repeats,
            "reused_ids": self.reused_ids,
            "reused_id_examples": self.reused_id_examples,
            "screened": self.screened,
            "skipped": dict(self.rejects.skipped),
            "judges": {name: asdict(spent) for name, spent in self.summary.spending.items()},
            "run": self.run,
        }

    def show(self) -> None:
        if plumbing := self.plumbing():
            say((plumbing, "bold magenta"), "\n")
        summary = self.summary
        run = f", run {self.run}" if self.run else ""
        say((counted(summary.total.cases, "case"), "bold"), f" under {self.policy_id}{run}")
        if self.screened:
            more = counted(self.screened, "more output")
            say(f"{more} screened for vetoes and left out by sampling.")
            say(
                "Rates are weighted to stand for all outputs."
                if summary.stands_for_all
                else "No rates: a sampling rate is 0, or too low for so few outputs."
            )
        if self.repeats:
            say(f"{counted(self.repeats, 'repeated record')} counted once.")
        if self.rejects.unreadable:
            say((f"{counted(self.rejects.unreadable, 'record')} unreadable.", "magenta"))
        if self.reused_ids:
            say(
                f"{counted(self.reused_ids, 'case')} reused the id of a different one, "
                f"such as {'; '.join(self.reused_id_examples)}. Each was graded."
            )
        _show_tables(summary)


def _show_tables(summary: Summary) -> None:
    def both(count: Count) -> list[Cell]:
        return [f"{count.cases:,} of {summary.total.cases:,}", percent(summary.share(count))]

    def cell(count: Count) -> Cell:
        if not count.cases:
            return "0", "dim"
        share = summary.share(count)
        return f"{count.cases:,}" + ("" if share is None else f" ({percent(share)})")

    if not summary.total.cases:
        return
    rate = ">Weighted rate" if summary.total.weight > summary.total.cases else ">Rate"
    table(
        ["Disposition", ">Cases", rate],
        ([styled(name), *both(count)] for name, count in summary.dispositions.items()),
    )
    reasons = sorted(summary.reasons.items(), key=lambda pair: -pair[1].cases)
    if objections := [pair for pair in reasons if pair[0].code != "no_objection"]:
        table(
            ["Reason", "Grader", ">Cases", rate, "Example"],
            (
                [r.code, r.grader or "", *both(count), summary.examples[r]]
                for r, count in objections
            ),
        )
    table(
        ["Grader", *(f">{status.capitalize()}" for status in STATUSES)],
        ([name, *map(cell, counts.values())] for name, counts in summary.graders.items()),
    )
    if summary.spending:
        table(
            ["Judge", ">Calls", ">Reused", ">Tokens in", ">Tokens out", ">Cost"],
            (
                [
                    name,
                    *(f"{n:,}" for n in (s.requests, s.reused, s.input_tokens, s.output_tokens)),
                    dollars(s.cost_usd),
                ]
                for name, s in summary.spending.items()
            ),
        )
    if summary.errors:
        table(
            ["Error in", "Code", ">Cases", "First message"],
            (
                [*key, f"{count:,}", summary.error_messages[key]]
                for key, count in summary.errors.most_common()
            ),
        )
