"""The markers that stand for masked values, and the two ways to keep different values apart."""

import hmac
import re
from collections import Counter
from collections.abc import Iterable

from .escapes import Unescaped
from .folding import folded
from .scanning import utf8

# Fewer than any card number has, so that a forged marker cannot shelter one.
_HMAC_DIGITS = 12
MARKER = re.compile(rf"\[MASKED:([\w-]+)(?:#[0-9a-f]{{1,{_HMAC_DIGITS}}})?\]")

_NUMBER_KINDS = ("card", "iban", "national_id", "phone")


def marker(kind: str, tag: object = "") -> str:
    return f"[MASKED:{kind}#{tag}]" if tag else f"[MASKED:{kind}]"


def keyed_marker(key: bytes, kind: str, value: str) -> str:
    """A plain digest would not do: all card numbers or SSNs can be tried in turn."""
    return marker(kind, hmac.digest(key, utf8(value), "sha256").hex()[:_HMAC_DIGITS])


def comparable(kind: str, value: str) -> str:
    """The value without the escapes, punctuation or capitals that make no difference to it."""
    plain = folded(Unescaped(value).text)
    if kind in _NUMBER_KINDS:
        return re.sub(r"\W", "", plain).upper()
    return plain.lower() if kind == "email" else plain


class Numbering:
    """Gives each value of one case its own marker. The first of a kind has no number."""

    def __init__(self, taken: Iterable[str]) -> None:
        """`taken` are the markers that the case has as text, which must stand for nothing else."""
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()
        self._markers: dict[tuple[str, str], str] = {}
        # Each value as it was written, and as it is compared.
        self.values: dict[str, str] = {}

    def marker_for(self, kind: str, value: str) -> str:
        plain = comparable(kind, value)
        while (kind, plain) not in self._markers:
            self._counts[kind] += 1
            free = marker(kind, self._counts[kind] if self._counts[kind] > 1 else "")
            if free not in self._taken:
                self._markers[kind, plain] = free
        self.values[value] = self.values[plain] = self._markers[kind, plain]
        return self._markers[kind, plain]
