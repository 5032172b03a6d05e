"""The key under which ids, slices and sources are masked."""

import secrets

from .records import Record


class MaskingKey(Record, frozen=True):
    """It is as private as raw text. If several workers make one at once, the first stands."""

    hex: str


def new_key() -> MaskingKey:
    return MaskingKey(secrets.token_hex(32))
