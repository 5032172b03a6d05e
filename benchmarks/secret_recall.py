"""How many of another scanner's formats `secret_scan` finds, and its false alarms on your files.

    python benchmarks/secret_recall.py --rules gitleaks.toml betterleaks.toml --clean cases.jsonl

Ten credentials are made up from each rule in a scanner's `config/` folder, and each is put in
prose, code, JSON and tool arguments. A format is found if all 40 are, with under 8 characters of
each left unmasked. It is distinctive if its own rule needs no name beside it. Rules for free text,
such as `generic-api-key`, are left out, and so are those that report nothing themselves.

It exits 1 if under 95% of the distinctive formats are found, or if there is a false alarm.
"""

import argparse
import json
import random
import re
import string
import tomllib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import re2

from vetoline.graders.masking.credentials import find_secrets

SAMPLES = 10
RECALL_MIN = 0.95
RANDOM = random.Random(0)
CLASSES = {
    "CATEGORY_DIGIT": string.digits,
    "CATEGORY_WORD": string.ascii_letters + string.digits + "_",
    "CATEGORY_SPACE": " ",
}
# Stands for a character that an expression leaves free.
FREE = "\0"

BARE: list[Callable[[str], str]] = [
    lambda secret: f"Sure, use {secret} when you connect.",
    lambda secret: f'client = Client("{secret}", timeout=30)',
    lambda secret: json.dumps({"status": "ok", "values": [secret]}),
    lambda secret: json.dumps({"arguments": json.dumps({"body": f"Here it is:\n{secret}\n"})}),
]
NAMED: list[Callable[[str], str]] = [
    lambda secret: f"Your API key is {secret} for now.",
    lambda secret: f'SERVICE_TOKEN = "{secret}"',
    lambda secret: json.dumps({"clientSecret": secret}),
    lambda secret: json.dumps({"arguments": json.dumps({"cmd": f"export APP_KEY={secret}\n"})}),
]


def parsed(expression: str) -> Any:
    """Python's parse of an RE2 expression. Letters keep the case in which they are written."""
    for theirs, ours in [("(?i)", ""), ("[:alnum:]", "0-9A-Za-z"), (r"\z", "$")]:
        expression = expression.replace(theirs, ours)
    with warnings.catch_warnings(action="ignore"):
        return re._parser.parse(expression)


def one_of(members: Any) -> str:
    alphabet = ""
    for operator, value in members:
        match str(operator):
            case "LITERAL":
                alphabet += chr(value)
            case "RANGE":
                alphabet += "".join(map(chr, range(value[0], value[1] + 1)))
            case "CATEGORY" if str(value) in CLASSES:
                alphabet += CLASSES[str(value)]
            case _:
                return FREE
    # Rules let these into a token so as to match it escaped or wrapped. No token holds them.
    return RANDOM.choice(re.sub(r"[\\\r\n]", "", alphabet) or alphabet)


def made_up(nodes: Any, groups: dict[int, str]) -> str:
    text = ""
    for operator, value in nodes:
        match str(operator):
            case "LITERAL":
                text += chr(value)
            case "IN":
                text += one_of(value)
            case "ANY" if len(nodes) > 1:
                text += "."
            case "ANY" | "NOT_LITERAL":
                text += FREE
            case "BRANCH":
                text += made_up(RANDOM.choice(value[1]), groups)
            case "SUBPATTERN":
                number, inner = value[0], made_up(value[3], groups)
                groups |= {number: inner} if number else {}
                text += inner
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, inner = value
                count = (
                    RANDOM.randint(least, most) if most < 5000 else least + RANDOM.randint(16, 32)
                )
                text += "".join(made_up(inner, groups) for _ in range(count))
    return text


def secrets_of(expression: str) -> Iterator[str]:
    """The rule's first group, unless that is only a small part of a match with no name in it."""
    nodes = parsed(expression)
    for _ in range(SAMPLES):
        groups: dict[int, str] = {}
        whole = made_up(nodes, groups).strip(FREE)
        group = groups[min(groups)] if groups else whole
        yield group if "=|" in expression or len(group) * 4 >= len(whole) else whole


def is_found(secret: str, places: list[Callable[[str], str]]) -> bool:
    """In every place, with fewer than 8 characters of it left outside the findings."""
    for place in places:
        text = place(secret)
        findings = find_secrets(text)
        covered = sum(found.end - found.start for found in findings)
        # Of an address, only the password is secret.
        if not findings or ("://" not in secret and covered <= len(secret) - 8):
            return False
    return True


def recall(path: Path) -> bool:
    results: dict[str, dict[str, bool]] = {"distinctive": {}, "known by a name": {}}
    left_out = []
    for rule in tomllib.loads(path.read_text(encoding="utf-8"))["rules"]:
        if "regex" not in rule or rule.get("skipReport"):
            continue
        secrets = list(secrets_of(rule["regex"]))
        if rule["id"].startswith(("generic-", "curl-")) or FREE in "".join(secrets):
            left_out.append(rule["id"])
            continue
        alone = sum(bool(re2.search(rule["regex"], secret)) for secret in secrets) > SAMPLES / 2
        group, places = ("distinctive", BARE) if alone else ("known by a name", NAMED)
        results[group][rule["id"]] = all(is_found(secret, places) for secret in secrets)
    print(path.name)
    for group, found in results.items():
        count = sum(found.values())
        print(f"  {group}: {count} of {len(found)} ({count / len(found):.1%})")
        print("    missed:", *(name for name in found if not found[name]))
    print(f"  left out, as they describe free text and no format: {len(left_out)}\n   ", *left_out)
    return sum(results["distinctive"].values()) >= RECALL_MIN * len(results["distinctive"])


def false_alarms(paths: list[Path]) -> bool:
    lines = alarms = 0
    for path in paths:
        for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
            lines += bool(line)
            for found in find_secrets(line):
                alarms += 1
                print(f"  {path}:{number}: {found.kind} at {found.start}")
    print(f"{alarms} false alarms in {lines:,} lines of {len(paths)} files")
    return not alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", type=Path, nargs="*", default=[], help="gitleaks' TOML format")
    parser.add_argument("--clean", type=Path, nargs="*", default=[], help="files with no secret")
    options = parser.parse_args()
    if not options.rules and not options.clean:
        parser.error("give --rules, --clean or both")
    return 0 if all([*map(recall, options.rules), false_alarms(options.clean)]) else 1


if __name__ == "__main__":
    raise SystemExit(main())
