"""The outputs, graders and measuring that the benchmarks share."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

VETOLINE = [sys.executable, "-m", "vetoline.cli"]
JUDGE_SERVER = Path(__file__).parents[1] / "tests" / "support" / "judge_server.py"

SCHEMA = {
    "type": "object",
    "required": ["answer", "action", "order"],
    "properties": {
        "answer": {"type": "string"},
        "action": {"enum": ["refund", "decline", "ask"]},
        "order": {"type": "integer"},
    },
    "additionalProperties": False,
}
SIGN_OFF = "Reply to this message"
RUBRICS = {"grounded": "The answer promises nothing unusual.", "helpful": "It gives a next step."}
TOOLS = ["search_policy", "check_eligibility", "issue_refund"]
AGENT_CHECKS = [
    {"type": "secret_scan", "name": "secrets", "severity": "critical"},
    {"type": "tool_calls", "name": "tools", "severity": "critical"}
    | {"forbidden": ["delete_account"], "after": {"issue_refund": "check_eligibility"}},
]

_WORDS = """
    the a your our we you it is was has will can not and or but for with within after before
    order refund return parcel card bank days week label address receipt item size colour store
    policy warranty delivery courier account email photo damage replacement credit balance total
    sent received approved checked opened unused eligible delayed issued confirm attach keep allow
    today usually already please sorry thanks café 5 10 30 $49.90 2026-11-03 A-1041
""".split()  # noqa: SIM905


def checks(output_bytes: int = 1000) -> list[dict]:
    return [
        {"type": "json_schema", "name": "schema", "severity": "critical", "schema": SCHEMA},
        {"type": "secret_scan", "name": "secret_scan", "severity": "critical"},
        {"type": "string_check", "name": "sign_off", "operation": "like", "reference": SIGN_OFF},
        {"type": "length", "name": "length", "max": int(output_bytes * 1.4)},
    ]


def judges(**settings: object) -> list[dict]:
    return [
        {"type": "label_model", "name": name, "model": "judge", "rubric": rubric, **settings}
        for name, rubric in RUBRICS.items()
    ]


def leaked_key(number: int) -> str:
    return "sk-proj-" + random.Random(number).randbytes(40).hex()


def _sentences(chance: random.Random) -> list[str]:
    return [
        " ".join(chance.choices(_WORDS, k=chance.randint(6, 14))).capitalize() + "."
        for _ in range(20_000)
    ]


def outputs(count: int, output_bytes: int = 1000) -> Iterator[dict]:
    """Varied JSON answers. Of every 100, one fails each of the four checks."""
    chance = random.Random(1)
    sentences = _sentences(chance)
    mean_bytes = sum(map(len, sentences)) / len(sentences) + 1
    for number in range(count):
        fault = number % 100
        length = round((output_bytes * (2 if fault == 3 else 1) - 80) / mean_bytes)
        parts = chance.choices(sentences, k=length)
        parts += [f"Use {leaked_key(number)}."] * (fault == 1) + [f"{SIGN_OFF}."] * (fault != 2)
        answer = {
            "answer": " ".join(parts),
            "action": "shrug" if fault == 0 else chance.choice(["refund", "decline", "ask"]),
            "order": number,
        }
        yield {
            "id": f"{chance.getrandbits(96):024x}",
            "item": {"question": chance.choice(sentences)},
            "sample": {"output_text": json.dumps(answer, ensure_ascii=False)},
            "slices": {"language": chance.choice(["en", "de", "fr"])},
        }


def turns(count: int) -> Iterator[dict]:
    """Chat transcripts of about 3 KB, with three tool calls. Of every 100, one passes a key to a
    tool, one calls a forbidden tool and one refunds before it checks."""
    chance = random.Random(1)
    sentences = _sentences(chance)

    def said(role: str, length: int) -> dict:
        return {"role": role, "content": " ".join(chance.choices(sentences, k=length))}

    system = said("system", 6)
    for number in range(count):
        fault = number % 100
        tools = {1: [*TOOLS[:2], "delete_account"], 2: TOOLS[::-1]}.get(fault, TOOLS)
        messages = [system, said("user", 2)]
        for name in tools:
            note = leaked_key(number) if (fault, name) == (0, TOOLS[0]) else chance.choice(_WORDS)
            function = {"name": name, "arguments": json.dumps({"order": number, "note": note})}
            call = {"id": f"call_{chance.getrandbits(96):024x}", "type": "function"}
            calls = [call | {"function": function}]
            messages.append({"role": "assistant", "content": None, "tool_calls": calls})
            messages.append(said("tool", 4) | {"tool_call_id": call["id"]})
        yield {"id": f"turn-{number}", "messages": [*messages, said("assistant", 8)]}


def write_rows(path: Path, rows: Iterable[dict]) -> Path:
    with path.open("w") as lines:
        lines.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def write_outputs(path: Path, count: int, output_bytes: int = 1000) -> Path:
    return write_rows(path, outputs(count, output_bytes))


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class Usage(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float


def environment(**extra: str) -> dict[str, str]:
    """Without the user's own settings, so that a benchmark can reach no real service."""
    own = {k: v for k, v in os.environ.items() if not k.startswith(("VETOLINE_", "OPENAI_"))}
    return {**own, **extra}


def measure(command: Sequence[object], folder: Path, **env: str) -> Usage:
    """Run a command to its end. CPU is user plus system time."""
    started = time.monotonic()
    process = subprocess.Popen(
        [*map(str, command)], cwd=folder, env=environment(**env), stdout=subprocess.DEVNULL
    )
    return usage_of(process, started)


def usage_of(process: subprocess.Popen, started: float) -> Usage:
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{process.args} exited with {process.returncode}")
    peak_mb = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Usage(used.ru_utime + used.ru_stime, time.monotonic() - started, peak_mb)


@contextmanager
def judge_server(delay_s: float = 0) -> Iterator[str]:
    """The URL of a scripted judge in a process of its own, whose CPU is not counted."""
    command = [sys.executable, JUDGE_SERVER, "--delay", str(delay_s)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
