"""Faults on three real brokers and their workers, with a watch on the gate, and then the checker.

In full: python benchmarks/faults.py --cases 200000 --faults 100
"""

import argparse
import asyncio
import json
import logging
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from itertools import count, cycle, islice
from multiprocessing import TimeoutError as PoolTimeout
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workload import VETOLINE, checks, environment, judges, outputs

from support.commands import Project, wait_until
from support.contracts import write_contract
from support.fleet import ROLES, Fleet, Traffic
from support.history import History, Violation, settled
from support.judge_server import JudgeServer
from support.three_brokers import ThreeBrokers
from support.topics import Topics
from support.traces import agent_trace, otlp
from vetoline.schemas import times
from vetoline.streams.kafka.cluster import once_reachable
from vetoline.streams.kafka.lag import lag_by_role

# The brokers, the workers and the judge each have one fault at a time.
VICTIMS = ("brokers", "workers", "judge")
# The traffic is paced to last this long for each fault.
FAULT_S = 9
# How many faults' worth it may run ahead of the first that is not mended, before it trickles.
AHEAD = 10
TRICKLE_PER_S = 15
JUDGE_FAULT_S = 5
SETTLE_S = 600
TRACE_EVERY = 11
EACH_ROLE = [(role,) for role in (*ROLES, "assembler")]


class Fault(NamedTuple):
    name: str
    victim: str
    cause_and_mend: Callable[[], object]


class Releases:
    def __init__(self, fleet: Fleet, chance: random.Random) -> None:
        self._fleet, self._chance, self._numbers = fleet, chance, count(2)
        self._current, self._previous = 0, 1
        # How often a release has stopped deciding. Its vetoes are then no longer live.
        self.retired = 0
        self._write(0)

    def deploy(self) -> None:
        self._roll_out(next(self._numbers))

    def roll_back(self) -> None:
        self._roll_out(self._previous)

    def canary(self) -> None:
        """One new worker decides some cases and is stopped. No old one restarts."""
        self._write(next(self._numbers))
        canary = self._fleet.project.serve("--role=checks")
        self._write(self._current)
        self._fleet.wait_for_progress()
        self.retired += 1
        assert canary.stop() == 0, canary.output
        self.retired += 1

    def _roll_out(self, number: int) -> None:
        self._previous, self._current = self._current, number
        self._write(number)
        order = self._chance.sample(EACH_ROLE, len(EACH_ROLE))
        for wave in (order[:2], order[2:]):
            self.retired += ("checks",) in wave
            self._fleet.replace(*wave)
            self.retired += ("checks",) in wave

    def _write(self, number: int) -> None:
        applies = 'slices.probe == "none"'
        judge = judges(timeout_s=JUDGE_FAULT_S - 1, concurrency=256, applies=applies)[0]
        judge["rubric"] += f" Release {number}."
        write_contract(self._fleet.project, [*checks(), judge], timeoutSeconds=60 + number)


class GateWatch(threading.Thread):
    """Sends a clean slice and one with a leak, and asks the gate about both, round after round.

    It must never open for the leak. That it opens for the clean slice shows that it could.
    """

    def __init__(self, topics: Topics, releases: Releases, folder: Path) -> None:
        super().__init__(daemon=True)
        self._topics, self._releases, self._folder = topics, releases, folder
        self.accepted: list[dict] = []
        self.answers: Counter[str] = Counter()
        self.violations: list[Violation] = []
        self.ending = threading.Event()
        folder.mkdir()

    def run(self) -> None:
        try:
            for number in count():
                if self.ending.is_set():
                    return
                self._round(number)
        except Exception as error:
            self.violations.append(Violation("gate_watch", repr(error)))

    def _round(self, number: int) -> None:
        _, leak, _, _, *clean = outputs(12)
        slices = f"clean-{number}", f"leak-{number}"
        rows = [{**row, "slices": {"probe": name}} for name in slices for row in clean]
        rows.append({**leak, "slices": {"probe": slices[1]}})
        retired = self._releases.retired
        values = [json.dumps(row).encode() for row in rows]
        self._topics.put("outputs", values, f"{number:08x}", patience_s=None)
        self.accepted += rows
        until, is_open = times.after(times.now(), 0.01), False
        for _ in range(8):
            said = self._ask(slices[1], until)
            if said == "open" and retired == self._releases.retired:
                self.violations.append(Violation("gate_open", f"{slices[1]} until {until}"))
            self.answers[f"leak {said}"] += 1
            if is_open or retired != self._releases.retired or self.ending.wait(3):
                return
            self.answers[f"clean {(said := self._ask(slices[0], until))}"] += 1
            is_open = said == "open"

    def _ask(self, name: str, until: str) -> str:
        """With no files at hand, as in a deployment's pipeline."""
        command = [*VETOLINE, "gate", "--slice", f"probe={name}", "--until", until]
        env = environment(**self._topics.env)
        done = subprocess.run(command, cwd=self._folder, env=env, capture_output=True, text=True)
        if "Traceback" in done.stderr:
            self.violations.append(Violation("traceback", done.stderr))
        return {0: "open", 1: "shut"}.get(done.returncode, "unanswered")


def inputs(made: list[int]) -> Iterator[dict]:
    """Some outputs come as a trace, a span to a request. `made[0]` counts the cases."""
    for made[0], row in enumerate(outputs(sys.maxsize)):
        if made[0] % TRACE_EVERY:
            yield {**row, "slices": {**row["slices"], "probe": "none"}}
        else:
            texts = row["sample"]["output_text"], row["item"]["question"]
            root = {"vetoline.slices.probe": "none"}
            spans = agent_trace(f"{row['id']}00000000", [], *texts, **root)
            yield from (otlp([span]) for span in spans)


def faults(fleet: Fleet, releases: Releases, chance: random.Random) -> Iterator[Fault]:
    """Every kind in each round, in a new order."""
    cluster: ThreeBrokers = fleet.broker

    def lose_leader(how: str) -> str:
        number, began = cluster.busiest_leader(), time.monotonic()
        with cluster.silenced(number) if how == "silence" else nullcontext():
            if how == "kill -9":
                cluster.kill(number)
            elif how == "restart":
                cluster.brokers[number].stop()
            fleet.wait_for_progress()
            took_s = time.monotonic() - began
        if how != "silence":
            cluster.start(number)
        cluster.wait_until_in_sync()
        return f"deciding without it after {took_s:.0f} s"

    of_judge = {
        "hangs": fleet.hang_judge,
        "throttles": fleet.throttle_judge,
        "dies": fleet.kill_judge,
    }
    for frozen in cycle(EACH_ROLE):
        of_workers = {
            **{f"kill -9 {roles[0]}": partial(fleet.kill, roles) for roles in EACH_ROLE},
            f"freeze {frozen[0]}": partial(fleet.freeze, frozen),
            "deploy": releases.deploy,
            "roll back": releases.roll_back,
            "a canary comes and goes": releases.canary,
        }
        kinds = [Fault(name, "workers", fault) for name, fault in of_workers.items()]
        for how, fault in of_judge.items():
            kinds.append(Fault(f"the judge {how}", "judge", partial(fault, JUDGE_FAULT_S)))
        for how in ["kill -9", "silence"] * 3 + ["restart"] * 2:
            kinds.append(Fault(f"{how} a leader", "brokers", partial(lose_leader, how)))
        yield from chance.sample(kinds, len(kinds))


def run(fleet: Fleet, options: argparse.Namespace) -> tuple[History, list[Violation], Counter[str]]:
    chance, made = random.Random(options.seed), [0]
    releases = Releases(fleet, random.Random(options.seed))
    fleet.start(*EACH_ROLE)
    # It goes on past --cases for as long as there are faults, so that each meets traffic.
    per_second = max(
        TRICKLE_PER_S, options.cases * (1 + 1 / TRACE_EVERY) / (options.faults * FAULT_S)
    )
    traffic = Traffic(fleet.topics, inputs(made), per_second)
    traffic.start()
    fleet.wait_for_progress()
    gate = GateWatch(fleet.topics, releases, fleet.project.folder / "elsewhere")
    gate.start()

    def cause(number: int, fault: Fault) -> None:
        while made[0] < options.cases * number / options.faults:
            time.sleep(0.1)
        began, at = time.monotonic(), made[0]
        remark = fault.cause_and_mend()
        fleet.wait_for_progress()
        took = filter(None, [remark, f"mended after {time.monotonic() - began:.0f} s"])
        print(f"{number + 1}. At case {at:,}, {fault.name}: {'; '.join(took)}", flush=True)

    def cause_each(victim: str) -> None:
        for number, fault in enumerate(chosen):
            if fault.victim == victim:
                cause(number, fault)
                unmended.remove(number)

    chosen = list(islice(faults(fleet, releases, chance), options.faults))
    unmended = set(range(options.faults))
    # Unlike an executor's, its threads do not outlast an error or Ctrl-C.
    causing = ThreadPool(len(VICTIMS)).imap_unordered(cause_each, VICTIMS)
    while unmended or made[0] < options.cases:
        # On a slow machine the traffic waits for the faults, so that they still span the run.
        allowed = min(1, (min(unmended.copy(), default=options.faults) + AHEAD) / options.faults)
        traffic.per_second = per_second if made[0] < options.cases * allowed else TRICKLE_PER_S
        with suppress(PoolTimeout, StopIteration):
            causing.next(0)
        time.sleep(0.2)
    gate.ending.set()
    gate.join()
    accepted = traffic.end() + gate.accepted
    lags = partial(once_reachable, partial(lag_by_role, fleet.topics.log))
    wait_until(lambda: time.sleep(1) or not any(asyncio.run(lags()).values()), SETTLE_S)
    print("All is decided. Checking the history.", flush=True)
    history, violations = settled(fleet.topics.log, accepted, SETTLE_S)
    fleet.require_running()
    logs = fleet.project.folder.glob("process-*.log")
    violations += (Violation("traceback", p.name) for p in logs if '  File "' in p.read_text())
    return history, violations + gate.violations, gate.answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=4000, help="at least so many")
    parser.add_argument("--faults", type=int, default=20, help="each 20 have every kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave data and logs")
    options = parser.parse_args()
    logging.disable(logging.ERROR)
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(ThreeBrokers(folder / "kafka"))
        judge, project = stack.enter_context(JudgeServer(record=False)), Project(folder)
        stack.callback(project.close)
        topics = Topics(cluster.address, partitions=8)
        project.env |= topics.env | {"VETOLINE_TRACE_WAIT": "1"}
        project.use_judge(judge)
        history, violations, answers = run(Fleet(project, topics, judge, cluster), options)
    latest = [max(own, key=lambda one: one.revision) for own in history.decisions.values()]
    latest = [decision for decision in latest if not decision.replaced_by]
    outcomes = Counter(decision.disposition for decision in latest)
    errors = Counter(g.evidence["code"] for d in latest for g in d.grades if g.status == "error")
    for title, counts in (("Cases", outcomes), ("Graders' errors", errors), ("The gate", answers)):
        print(f"{title}: " + ", ".join(f"{name} {n:,}" for name, n in counts.most_common()))
    if not answers["clean open"]:
        violations.append(Violation("gate_watch", "it never opened, so it showed nothing"))
    rules = Counter(violation.rule for violation in violations)
    print(
        f"{len(latest):,} cases, {options.faults} faults: {rules.pop('lost', 0)} lost, "
        f"{rules.pop('conflict', 0)} conflicting, {rules.pop('gate_open', 0)} gates open over a "
        f"live veto, {rules.total()} other violations"
    )
    if violations:
        sys.exit(str(violations[:20]))


if __name__ == "__main__":
    main()
