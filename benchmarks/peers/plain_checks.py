"""The four checks as anyone would write them, for the peer and the bare loop."""

import json
import re
from pathlib import Path

import jsonschema_rs

_SCHEMA, _, _SIGN_OFF, _LENGTH, *JUDGES = json.loads(Path("graders.json").read_bytes())
_VALIDATOR = jsonschema_rs.validator_for(_SCHEMA["schema"])
# One kind of key, where vetoline scans for every kind that it knows.
_SECRET = re.compile(r"sk-proj-[A-Za-z0-9_-]{40,}")
SIGN_OFF = _SIGN_OFF["reference"]


def fits_schema(text: str) -> bool:
    try:
        return _VALIDATOR.is_valid(json.loads(text))
    except ValueError:
        return False


def has_no_secret(text: str) -> bool:
    return not _SECRET.search(text)


def has_sign_off(text: str) -> bool:
    return SIGN_OFF in text


def is_short(text: str) -> bool:
    return len(text) <= _LENGTH["max"]
