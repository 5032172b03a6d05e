"""Which outputs become cases, and which decisions are audited. Both choices are stable hashes."""

from collections.abc import Collection, Mapping
from hashlib import sha256

from ..schemas.records import Case
from .file import Sampling

Slices = Mapping[str, Collection[str]]
_ANY: Slices = {}


def keeps_all(sampling: Sampling) -> bool:
    return lowest_rate(sampling) == 1


def lowest_rate(sampling: Sampling, within: Slices = _ANY) -> float:
    """Of any output in these slices."""
    rates = (rate for by_value in sampling.by_slice.values() for rate in by_value.values())
    own = (
        min(sampling.by_slice.get(name, {}).get(value, 0) for value in values)
        for name, values in within.items()
    )
    return max([min([sampling.rate, *rates]), *own])


def stands_for_all(sampling: Sampling, cases: int, weight: float, within: Slices = _ANY) -> bool:
    """Whether cases of this total weight can speak for the outputs that were left out.

    Vetoes are always kept, so where nothing else was, rates would say that everything fails.
    """
    lowest = lowest_rate(sampling, within)
    return lowest == 1 or (lowest > 0 and weight > cases)


def rate_for(sampling: Sampling, slices: Mapping[str, str]) -> float:
    """A slice's own rate replaces the general one. Of several, the highest stands."""
    rates = (
        by_value[slices[name]]
        for name, by_value in sampling.by_slice.items()
        if slices.get(name) in by_value
    )
    return max(rates, default=sampling.rate)


def is_sampled(case: Case, rate: float) -> bool:
    """The turns of a conversation are kept together, and a higher rate only adds to a sample."""
    return _draw("sample", case.conversation_id or case.id) < rate


def is_audited(case_key: str, audit_rate: float) -> bool:
    return audit_rate > 0 and _draw("audit", case_key) < audit_rate


def _draw(purpose: str, key: str) -> float:
    """Uniform in [0, 1), and independent between purposes."""
    return int.from_bytes(sha256(f"{purpose}:{key}".encode()).digest()[:6]) / 2**48
