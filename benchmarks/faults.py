"""Kills, freezes, outages and deployments on a real broker, and then the history checker.

In full: python benchmarks/faults.py --cases 100000 --faults 50 --outage 120
"""

import argparse
import asyncio
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count, cycle, islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workload import checks, judges, outputs

from support.commands import Project
from support.contracts import write_contract
from support.fleet import ROLES, Fleet, Traffic
from support.history import History, Violation, settled
from support.judge_server import JudgeServer
from support.topics import Topics
from vetoline.streams.kafka.local import LocalKafka, free_port

Fault = tuple[str, Callable[[], None]]

# With its mending. The traffic is paced by it, to last as long as the faults.
FAULT_S = 12
JUDGE_FAULT_S = 8
SETTLE_S = 600
EACH_ROLE = [(role,) for role in ROLES]


def write_release(project: Project, number: int) -> None:
    graders = checks() + judges(timeout_s=JUDGE_FAULT_S - 3)
    graders[-1]["rubric"] += f" Release {number}."
    write_contract(project, graders, timeoutSeconds=60 + number)


def faults(fleet: Fleet, outage_s: int, chance: random.Random) -> Iterator[Fault]:
    """Every kind in each round, in a new order. Only the first round's outage is the long one."""
    releases = count(1)

    def deploy() -> None:
        write_release(fleet.project, next(releases))
        for roles in chance.sample(EACH_ROLE, len(EACH_ROLE)):
            fleet.replace(roles)

    for round_number, frozen in enumerate(cycle(reversed(EACH_ROLE))):
        away_s = 5 if round_number else outage_s
        kinds: list[Fault] = [
            *((f"kill -9 {r[0]}", lambda r=r: fleet.kill(r)) for r in EACH_ROLE),
            (f"freeze {frozen[0]}", lambda r=frozen: fleet.freeze(r)),
            ("join and leave", lambda: fleet.replace(chance.choice(EACH_ROLE))),
            ("deploy", deploy),
            ("restart the broker", fleet.restart_broker),
            (f"kill -9 the broker for {away_s} s", lambda s=away_s: fleet.kill_broker(s)),
            ("freeze the broker", lambda: fleet.freeze_broker(15)),
            ("the judge hangs", lambda: fleet.hang_judge(JUDGE_FAULT_S)),
            ("the judge throttles", lambda: fleet.throttle_judge(JUDGE_FAULT_S)),
            ("the judge dies", lambda: fleet.kill_judge(JUDGE_FAULT_S)),
        ]
        yield from chance.sample(kinds, len(kinds))


def run(fleet: Fleet, options: argparse.Namespace) -> tuple[History, list[Violation], int]:
    write_release(fleet.project, 0)
    fleet.start(*EACH_ROLE)
    per_second = max(10, options.cases // (options.faults * FAULT_S + options.outage))
    # It goes on past --cases for as long as there are faults, so that each meets traffic.
    traffic = Traffic(fleet.topics, outputs(sys.maxsize), per_second)
    traffic.start()
    fleet.wait_for_progress()
    chosen = islice(faults(fleet, options.outage, random.Random(options.seed)), options.faults)
    for number, (name, fault) in enumerate(chosen, 1):
        started = time.monotonic()
        fault()
        fleet.wait_for_progress()
        took = f"{time.monotonic() - started:.0f} s; {len(traffic.accepted):,} sent"
        print(f"{number}. {name}: deciding again after {took}", flush=True)
    while len(traffic.accepted) < options.cases:
        time.sleep(0.1)
    accepted = traffic.end()
    history, violations = settled(fleet.topics.log, accepted, SETTLE_S)
    fleet.require_running()
    return history, violations, len(accepted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000, help="at least so many")
    parser.add_argument("--faults", type=int, default=13)
    parser.add_argument("--outage", type=int, default=15, help="the longest, in seconds")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.disable(logging.ERROR)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, project = LocalKafka(folder / "kafka", free_port()), Project(folder)
        stack.callback(broker.stop)
        asyncio.run(broker.start())
        judge = stack.enter_context(JudgeServer(record=False))
        stack.callback(project.close)
        topics = Topics(broker.address, partitions=8)
        project.env |= topics.env
        project.use_judge(judge)
        history, violations, sent = run(Fleet(project, topics, judge, broker), options)
    latest = history.latest().values()
    outcomes = Counter(decision.disposition for decision in latest)
    errors = Counter(g.evidence["code"] for d in latest for g in d.grades if g.status == "error")
    for title, counts in (("Dispositions", outcomes), ("Graders' errors", errors)):
        print(f"{title}: " + ", ".join(f"{name} {n:,}" for name, n in counts.most_common()))
    rules = Counter(violation.rule for violation in violations)
    print(
        f"{sent:,} cases, {options.faults} faults: {rules.pop('lost', 0)} lost, "
        f"{rules.pop('conflict', 0)} conflicting, {rules.total()} other violations"
    )
    if violations:
        sys.exit(str(violations[:20]))


if __name__ == "__main__":
    main()
