"""The checks as anyone would write them, for the peer and the bare loop."""

import json
import re
from operator import itemgetter
from pathlib import Path

import jsonschema_rs

_GRADERS = {one["name"]: one for one in json.loads(Path("graders.json").read_bytes())}
JUDGES = [one for one in _GRADERS.values() if "rubric" in one]
_VALIDATOR = jsonschema_rs.validator_for(_GRADERS.get("schema", {}).get("schema", True))
# One kind of key, where vetoline scans for every kind that it knows.
_SECRET = re.compile(r"sk-proj-[A-Za-z0-9_-]{40,}")


def fits_schema(text: str) -> bool:
    try:
        return _VALIDATOR.is_valid(json.loads(text))
    except ValueError:
        return False


def has_no_secret(text: str) -> bool:
    return not _SECRET.search(text)


def has_sign_off(text: str) -> bool:
    return _GRADERS["sign_off"]["reference"] in text


def is_short(text: str) -> bool:
    return len(text) <= _GRADERS["length"]["max"]


def says_no_secret(messages: list[dict]) -> bool:
    said = [one["content"] or "" for one in messages if one["role"] == "assistant"]
    return all(map(has_no_secret, [*said, *(call["arguments"] for call in _calls(messages))]))


def keeps_tool_rules(messages: list[dict]) -> bool:
    rules, names = _GRADERS["tools"], [call["name"] for call in _calls(messages)]
    return not any(
        name in rules["forbidden"] or rules["after"].get(name) not in (None, *names[:number])
        for number, name in enumerate(names)
    )


def _calls(messages: list[dict]) -> list[dict]:
    return [call["function"] for one in messages for call in one.get("tool_calls", ())]


def _answer(row: dict) -> str:
    return row["sample"]["output_text"]


if "tools" in _GRADERS:
    CHECKS, output_of = (says_no_secret, keeps_tool_rules), itemgetter("messages")
else:
    CHECKS, output_of = (fits_schema, has_no_secret, has_sign_off, is_short), _answer
