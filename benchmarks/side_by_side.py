"""vetoline, pydantic-evals and a bare loop on the same outputs. It fails if their verdicts differ.

Run: python benchmarks/side_by_side.py [--chart FILE.svg]

A figure is marginal: the extra cases of a larger run over its extra CPU time. Each is the median
of several rounds, and the rounds take the tools in turn so that a busy spell hits them alike.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import venv
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from chart import bar_chart
from through_kafka import broker, grade_backlog
from workload import (
    AGENT_CHECKS,
    VETOLINE,
    Usage,
    checks,
    judge_server,
    judges,
    measure,
    outputs,
    turns,
    write_rows,
)

PEERS = Path(__file__).parent / "peers"
PEER_PACKAGES = ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]", "jsonschema-rs"]
PEER_ENVIRONMENT = Path.home() / ".cache" / "vetoline" / "pydantic-evals-2.85.0"

Verdicts = dict[str, str]


class Contender(NamedTuple):
    name: str
    sizes: tuple[int, int]
    run: Callable[[Path, int], tuple[Usage, Verdicts]]


def peer_python() -> Path:
    python = PEER_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        venv.create(PEER_ENVIRONMENT, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    return python


def from_file(command: list, url: str, cases: Path, _count: int) -> tuple[Usage, Verdicts]:
    # A store from an earlier round would spare vetoline its judge calls.
    shutil.rmtree(cases.parent / ".vetoline", ignore_errors=True)
    out = cases.with_name("verdicts.jsonl")
    filled = [{"CASES": cases, "OUT": out}.get(part, part) for part in command]
    usage = measure(filled, cases.parent, OPENAI_BASE_URL=url, OPENAI_API_KEY="none")
    with out.open() as lines:
        return usage, {row["case_id"]: row["disposition"] for row in map(json.loads, lines)}


def race(
    folder: Path, rows: Callable[[int], Iterable[dict]], contenders: list[Contender], rounds: int
) -> dict[str, float]:
    rates = defaultdict(list)
    agreed: Verdicts = {}
    for _ in range(rounds):
        for name, sizes, run in contenders:
            cpu_s = []
            for count in sizes:
                cases = folder / f"{rows.__name__}-{count}.jsonl"
                usage, verdicts = run(
                    cases if cases.exists() else write_rows(cases, rows(count)), count
                )
                differing = [id for id, v in verdicts.items() if agreed.setdefault(id, v) != v]
                if differing or len(verdicts) != count:
                    sys.exit(f"{name} gave {len(verdicts)} verdicts, {len(differing)} different")
                cpu_s.append(usage.cpu_s)
            rates[name].append((sizes[1] - sizes[0]) / (cpu_s[1] - cpu_s[0]))
    medians = {name: median(found) for name, found in rates.items()}
    for name in rates:
        print(
            f"  {name:<24}{medians[name]:>8,.0f}  ({min(rates[name]):,.0f} to "
            f"{max(rates[name]):,.0f})  {medians[name] / medians['pydantic-evals']:.1f}x"
        )
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    peer_command = [peer_python(), PEERS / "with_pydantic_evals.py", "CASES", "OUT"]
    results = {}
    with tempfile.TemporaryDirectory() as scratch, judge_server() as url, broker() as address:
        folder = Path(scratch)
        ours = partial(from_file, [*VETOLINE, "grade", "CASES", "--out", "OUT"], url)
        bare = partial(from_file, [sys.executable, PEERS / "bare_loop.py", "CASES", "OUT"], url)
        peer = partial(from_file, peer_command, url)
        races = {
            "Four checks": (
                checks(),
                outputs,
                Contender("bare loop", (10_000, 110_000), bare),
                Contender("vetoline", (10_000, 110_000), ours),
                Contender(
                    "vetoline through Kafka", (10_000, 110_000), partial(grade_backlog, address)
                ),
                Contender("pydantic-evals", (500, 5_500), peer),
            ),
            "Whole agent turns": (
                AGENT_CHECKS,
                turns,
                Contender("bare loop", (5_000, 35_000), bare),
                Contender("vetoline", (5_000, 35_000), ours),
                Contender("pydantic-evals", (500, 5_500), peer),
            ),
            "Four checks and two judges": (
                checks() + judges(),
                outputs,
                Contender("bare loop", (500, 5_500), bare),
                Contender("vetoline", (500, 5_500), ours),
                Contender("pydantic-evals", (100, 700), peer),
            ),
        }
        for title, (graders, rows, *contenders) in races.items():
            print(f"{title}: marginal cases per CPU-second (range), against pydantic-evals")
            (folder / "graders.json").write_text(json.dumps(graders))
            results[title] = race(folder, rows, contenders, options.rounds)
    if options.chart:
        options.chart.write_text(bar_chart(results))


if __name__ == "__main__":
    main()
