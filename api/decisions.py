"""What `grade` returns: a list that is also a table, and an assertion."""

from collections import Counter
from html import escape
from importlib import import_module
from typing import Any, NoReturn

from ..reporting.wording import counted, printable
from ..schemas.jsontext import as_text
from ..schemas.records import DISPOSITIONS, Decision

_ROWS_SHOWN_MAX = 20
_CASES_EXPLAINED_MAX = 10
_NO_TRUTH = "Decisions are neither true nor false. Use assert_passed(), or test each disposition."


class ReturnedDecision(Decision, frozen=True):
    """A decision with no truth value, since `all(decisions)` would be true of failing ones."""

    def __bool__(self) -> NoReturn:
        raise TypeError(_NO_TRUTH)


class Decisions(list[Decision]):
    def __bool__(self) -> NoReturn:
        raise TypeError(_NO_TRUTH)

    def to_pandas(self) -> Any:
        """A row for each decision, in order. It needs pandas."""
        return import_module("pandas").DataFrame(self._columns())

    def to_polars(self) -> Any:
        """A row for each decision, in order. It needs Polars."""
        return import_module("polars").DataFrame(self._columns())

    def assert_passed(self) -> None:
        """Raises `AssertionError`, with the reasons, unless there are cases and all passed."""
        __tracebackhide__ = True  # pytest then points at the caller's line.
        if len(self) == 0:
            raise AssertionError("No case was graded.")
        if others := self._not_passed():
            lines = [self._headline(), *map(_explained, others[:_CASES_EXPLAINED_MAX])]
            if (left := len(others) - _CASES_EXPLAINED_MAX) > 0:
                lines.append(f"And {left:,} more.")
            raise AssertionError(printable("\n".join(lines)))

    def _repr_html_(self) -> str:
        """For a notebook. Cases that did not pass come first, since only a few rows show."""
        ordered = [*self._not_passed(), *(one for one in self if one.disposition == "pass")]
        columns = Decisions(ordered[:_ROWS_SHOWN_MAX])._columns()
        shown = {name: cells for name, cells in columns.items() if any(cells)}
        rows = [_html_row("th", list(shown))]
        rows += [_html_row("td", list(cells)) for cells in zip(*shown.values(), strict=True)]
        left = len(self) - _ROWS_SHOWN_MAX
        rest = f"<p>And {left:,} more; to_pandas() has them all.</p>" if left > 0 else ""
        return f"<p>{self._headline()}</p><table>{''.join(rows)}</table>{rest}"

    def _not_passed(self) -> list[Decision]:
        """Vetoes come first."""
        others = (one for one in self if one.disposition != "pass")
        return sorted(others, key=lambda one: not one.vetoed)

    def _headline(self) -> str:
        counts = Counter(one.disposition for one in self)
        parts = ", ".join(f"{counts[name]:,} {name}" for name in DISPOSITIONS if counts[name])
        return f"{counted(len(self), 'case')}: {parts or 'nothing was graded'}."

    def _columns(self) -> dict[str, list[Any]]:
        rows = [_row(one) for one in self]
        names = dict.fromkeys(["case_id", "disposition", *(name for row in rows for name in row)])
        return {name: [row.get(name) for row in rows] for name in names}


def _row(decision: Decision) -> dict[str, object]:
    row: dict[str, object] = {
        "case_id": decision.case_id,
        "disposition": decision.disposition,
        "vetoed": decision.vetoed,
        "reasons": " ".join(reason.code for reason in decision.reasons),
    }
    for grade in decision.grades:
        row[f"{grade.grader}.status"] = grade.status
        row[f"{grade.grader}.score"] = None if grade.score is None else float(grade.score)
        row[f"{grade.grader}.evidence"] = as_text(grade.evidence) if grade.evidence else None
    return row | {f"slices.{name}": value for name, value in decision.slices.items()}


def _explained(decision: Decision) -> str:
    codes = ", ".join(dict.fromkeys(reason.code for reason in decision.reasons))
    lines = [f"{decision.case_id}: {decision.disposition} ({codes})"]
    lines += [
        f"  {grade.grader}: {grade.status} {as_text(grade.evidence or '')}".rstrip()
        for grade in decision.grades
        if grade.status not in ("pass", "skipped")
    ]
    return "\n".join(lines)


def _html_row(tag: str, cells: list[object]) -> str:
    texts = ("" if cell is None else escape(printable(str(cell))) for cell in cells)
    return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"
