"""Small pieces of wording that pages and commands share."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """A model's text must not be able to move the cursor or reorder what is shown."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    """Rounding never gives 0% or 100%: those are shown only when exact."""
    if share is None:
        return "-"
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def points(difference: float | None) -> str:
    """A difference between two rates, in percentage points."""
    return "-" if difference is None else f"{100 * difference:+.1f}" if difference else "0.0"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return "<$0.0001" if 0 < amount < 0.0001 else f"${amount:,.{4 if amount < 1 else 2}f}"


def age(seconds: float) -> str:
    for unit_s, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= unit_s:
            return f"{int(seconds // unit_s)} {unit}"
    return "<1 min"


def duration(milliseconds: int | None) -> str:
    if milliseconds is None:
        return "-"
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"
