"""How fast the console's pages open, and its memory, with many decisions in the log."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from urllib.request import Request, urlopen

import workload
from through_kafka import broker, decide_backlog, new_topics

TOKEN = "a token for the benchmark"
OPENS = 20
PAGES = {
    "overview": "/",
    "overview, 24 hours": "/?since=24h",
    "all cases": "/cases",
    "a queue": "/cases?queue=vetoes",
    "the audit queue": "/cases?queue=audit",
    "a queue, two filters": "/cases?queue=vetoes&slice=language%3Dde&grader=schema:fail",
    "two common filters": "/cases?disposition=pass&slice=language%3Dde",
    "filters that never meet": "/cases?disposition=pass&grader=schema:fail",
    "search, a common word": "/cases?q=refund",
    "search in a queue": "/cases?queue=vetoes&q=refund+parcel",
}


def get(url: str) -> tuple[str, float]:
    """The page, and how many milliseconds it took."""
    started = time.perf_counter()
    with urlopen(Request(url, headers={"Authorization": f"Bearer {TOKEN}"})) as response:
        return response.read().decode(), (time.perf_counter() - started) * 1000


def decide(folder: Path, count: int, address: str | None) -> dict[str, str]:
    """Fill a store, or topics on this broker. Returns the environment that names them."""
    policy = {"policyId": "benchmark", "sampling": {"auditRate": 0.01}}
    (folder / "graders.json").write_text(json.dumps(workload.checks()))
    (folder / "policy.json").write_text(json.dumps(policy))
    outputs = workload.write_outputs(folder / "outputs.jsonl", count)
    if address is None:
        workload.measure([*workload.VETOLINE, "grade", outputs], folder)
        return {}
    log, env = new_topics(address)
    decide_backlog(log, env, outputs, count)
    return env


def show(name: str, urls: list[str]) -> None:
    took = [get(url)[1] for url in urls]
    print(f"{name:<26}{statistics.median(took):>10.1f}{max(took):>12.1f}")


def measure(folder: Path, count: int, env: dict[str, str]) -> None:
    started = time.monotonic()
    process = subprocess.Popen(
        [*workload.VETOLINE, "console", "--port", "0", "--json"],
        cwd=folder,
        env=workload.environment(VETOLINE_CONSOLE_TOKEN=TOKEN, **env),
        stdout=subprocess.PIPE,
    )
    try:
        url = json.loads(process.stdout.readline())["url"].rstrip("/")
        meanwhile, counted_s = [], 0.0
        while "Reading the log" in (page := get(url + PAGES["a queue"]))[0]:
            meanwhile.append(page[1])
            if "Counts are partial" in page[0]:
                counted_s = time.monotonic() - started
            time.sleep(0.5)
        listed = re.search(r'id="size">([\d,]+)', get(url + "/cases")[0])[1]
        assert listed == f"{count:,}", f"the console lists {listed} cases"
        print(f"Indexed {listed} decisions in {time.monotonic() - started:.0f} s")
        if meanwhile:
            print(f"Counts and queues were whole after {counted_s:.0f} s")
            print(f"A queue meanwhile: {statistics.median(meanwhile):.0f} ms (median)")
        print(f"\n{'Page':<26}{'median ms':>10}{'slowest ms':>12}")
        for name, path in PAGES.items():
            show(name, [url + path] * OPENS)
        cases = [
            link
            for path in ("/cases", PAGES["a queue"], PAGES["search in a queue"] + "&order=newest")
            for link in re.findall(r'class="row" id="\S+" href="(\S+)"', get(url + path)[0])
        ]
        show(f"a case ({len(cases)} different)", [url + x.replace("&amp;", "&") for x in cases])
    finally:
        process.terminate()
    used = workload.usage_of(process, started)
    index_mb = workload.bytes_in(folder / ".vetoline" / "read-model") / 2**20
    print(f"\nPeak memory {used.peak_mb:.0f} MB; CPU {used.cpu_s:.0f} s; caches {index_mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=20_000)
    parser.add_argument("--kafka", action="store_true", help="a local broker, not a store")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        broker() if args.kafka else nullcontext() as address,
    ):
        measure(Path(name), args.decisions, decide(Path(name), args.decisions, address))


if __name__ == "__main__":
    main()
