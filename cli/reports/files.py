"""The options and the ending of every command that gives a report."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

import click

from ...console.wording import counted, dollars, percent
from ...quality.report import Report, Table
from ...quality.statistics.agreement import Figure
from ...quality.statistics.intervals import Rate
from ...quality.summary import Spending
from ...schemas.errors import UserError
from ..exits import DOES_NOT_HOLD, INCOMPLETE
from ..terminal import print_json
from . import formats

_FORMATS = {
    "junit": "Also write JUnit XML, for a CI system.",
    "markdown": "Also write Markdown, for a pull request.",
    "html": "Also write one self-contained page, with plots.",
}
_EXITS = {"pass": 0, "fail": DOES_NOT_HOLD, "incomplete": INCOMPLETE}


@dataclass(frozen=True)
class ReportFiles:
    # By format.
    paths: dict[str, Path]

    def protect(self, inputs: Iterable[Path | None], out: Path | None = None) -> None:
        """Call it before the work starts. `out` is the command's own `--out`."""
        taken = {path.resolve() for path in inputs if path}
        for name, path in {**self.paths, **({"out": out} if out else {})}.items():
            if path.resolve() in taken:
                raise UserError(f"--{name} would overwrite {path}. Choose another name.")
            taken.add(path.resolve())

    def finish(self, report: Report, as_json: object | None) -> NoReturn:
        """Print `as_json`, or else the report; write the files; exit as the checks say."""
        if as_json is None:
            formats.show(report)
        else:
            print_json(as_json)
        for name, path in self.paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_drawn(name, report), encoding="utf-8")
        sys.exit(_EXITS[report.result])


def report_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--junit`, `--markdown` and `--html`, and pass the command their `reports`."""

    @wraps(command)
    def with_reports(*args: Any, **options: Any) -> Any:
        paths = {name: path for name in _FORMATS if (path := options.pop(name))}
        return command(*args, reports=ReportFiles(paths), **options)

    for name, text in reversed(_FORMATS.items()):
        kind = click.Path(path_type=Path, dir_okay=False)
        click.option(f"--{name}", type=kind, envvar=f"VETOLINE_{name.upper()}", help=text)(
            with_reports
        )
    return with_reports


def shown_rate(rate: Rate) -> str:
    """Such as "2/4 50.0% (15.0–85.0%)". The caller says why one is undefined."""
    if rate.value is None:
        return "undefined"
    interval = f"{percent(rate.lower).removesuffix('%')}–{percent(rate.upper)}"
    return f"{rate.k:,}/{rate.n:,} {percent(rate.value)} ({interval})"


def shown_figure(figure: Figure) -> str:
    return f"undefined: {figure.why}" if figure.value is None else f"{figure.value:.3f}"


def shown_p(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def shown_slices(slices: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in slices.items())


def shown_spending(spent: Spending) -> str:
    cost = f", cost {dollars(spent.cost_usd)}" if spent.requests else ""
    return (
        f"Judges: {counted(spent.requests, 'call')}{cost}; {spent.reused:,} reused from the store."
    )


def filled_table(title: str, columns: Mapping[str, Sequence[str]]) -> Table:
    """A table of these columns, less those that are empty throughout."""
    filled = {header: cells for header, cells in columns.items() if any(cells)}
    return Table(title, list(filled), list(zip(*filled.values(), strict=True)))


def _drawn(name: str, report: Report) -> str:
    if name == "html":
        from ...console.reports import report_page

        return report_page(report)
    return formats.junit(report) if name == "junit" else formats.markdown(report)
