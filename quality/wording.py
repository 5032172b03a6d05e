"""Puts statistics into words, for the documents of this folder."""

from collections.abc import Mapping
from math import floor

from ..analytics.summary import Spending
from ..reporting.wording import counted, dollars, percent
from .statistics.intervals import Rate


def shown_rate(rate: Rate) -> str:
    """Such as "2/4 50.0% (15.0–85.0%)". The caller says why one is undefined."""
    if rate.value is None:
        return "undefined"
    interval = f"{percent(rate.lower).removesuffix('%')}–{percent(rate.upper)}"
    return f"{rate.k:,}/{rate.n:,} {percent(rate.value)} ({interval})"


def explained_rate(rate: Rate | None) -> str:
    if rate is None:
        return "-"
    return f"undefined: {rate.why}" if rate.value is None else shown_rate(rate)


def shown_figure(value: float | None, why: str | None = None) -> str:
    return f"{value:.3f}" if value is not None else f"undefined: {why}" if why else "undefined"


def shown_limit(share: float | None) -> str:
    return f"{100 * (share or 0):g}%"


def shown_bound(share: float | None) -> str:
    """Rounding a lower bound up could show it clearing a target that it misses."""
    return "undefined" if share is None else f"{floor(share * 10_000) / 100:.2f}%"


def shown_p(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def shown_text(text: str | None, chars_max: int) -> str:
    """The start of it, on one line."""
    line = " ".join((text or "").split())
    return f"{line[:chars_max]}…" if len(line) > chars_max else line


def shown_slices(slices: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in slices.items())


def shown_spending(spent: Spending) -> str:
    cost = f", cost {dollars(spent.cost_usd)}" if spent.requests else ""
    return (
        f"Judges: {counted(spent.requests, 'call')}{cost}; {spent.reused:,} reused from the store."
    )
