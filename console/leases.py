"""Which case each reviewer has open, so that two who work one queue are sent to different cases."""

from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

# An open page renews its lease every few seconds.
_LEASE_S = 60


class _Lease(NamedTuple):
    case_key: str
    name: str
    until: float


class Leases:
    """A lease forbids nothing. It is kept in memory, and a reviewer has one at a time."""

    def __init__(self) -> None:
        self._by_viewer: dict[str, _Lease] = {}

    def take(self, case_key: str, viewers: Sequence[str], name: str | None) -> None:
        lease = _Lease(case_key, name or "Someone", monotonic() + _LEASE_S)
        self._by_viewer = {**self._others(viewers), viewers[0]: lease}

    def held_by_others(self, viewers: Sequence[str]) -> dict[str, str]:
        """The holder's name, by case key."""
        return {lease.case_key: lease.name for lease in self._others(viewers).values()}

    def _others(self, viewers: Sequence[str]) -> dict[str, _Lease]:
        leases, now = self._by_viewer.items(), monotonic()
        return {who: one for who, one in leases if who not in viewers and one.until > now}
