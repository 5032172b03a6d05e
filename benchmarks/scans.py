"""CPU time of the scans and the masker: for 1 KB of clean text, and as hostile text grows.

    python benchmarks/scans.py [--largest-kib 8192]

It exits 1 if both scans together take 15 µs a KB of clean text, or if time grows much faster
than size.
"""

import argparse
import json
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import ascii_letters, digits
from typing import Any

from vetoline.graders.loading import build_grader, masker_for
from vetoline.graders.masking import Masker
from vetoline.graders.view import View
from vetoline.schemas.cases import make_case

CLEAN_MICROSECONDS_MAX = 15
GROWTH_MAX = 2.5

STANDARD_LIBRARY = Path(random.__file__).parent
RANDOM = random.Random(0)
SCANS: dict[str, Any] = {
    name: build_grader({"type": name, "name": name}, Path()) for name in ("secret_scan", "pii_scan")
}


def chars(count: int, alphabet: str = ascii_letters + digits) -> str:
    return "".join(RANDOM.choices(alphabet, k=count))


def order() -> dict[str, Any]:
    return {
        "id": RANDOM.randrange(10**9),
        "at": 1_700_000_000_000 + RANDOM.randrange(10**10),
        "date": "2026-05-15",
        "score": RANDOM.random(),
        "total": RANDOM.randrange(10**5) / 100,
    }


PROSE = "Your refund of $42.50 for order 88213 was approved on 3 May; it’s due in 5-7 days.\n"
ORDERS = json.dumps([order() for _ in range(12)])
CLEAN = {"prose": PROSE * 13, "JSON with numbers": ORDERS, "JSON in JSON": json.dumps(ORDERS)}
KEY_HEADER = "-----BEGIN " + "PRIVATE KEY-----\n"
# Each is repeated to the size wanted.
HOSTILE = {
    "prose": PROSE,
    "base64": chars(4096),
    "digits and spaces": chars(4096, digits + "  "),
    "backslashes": "\\" * 4000 + "/",
    "escapes": "\\u0041",
    "one endless key": "sk-proj-",
    "URLs that never end": "a://b:c",
    "key headers": KEY_HEADER,
    "cut-off keys": f"{KEY_HEADER}{chars(64)}\n",
    "tokens in Cyrillic": f"ключ ghp_{chars(36)} ",
    "emails": "write to ann@shop.example, ",
    "cards": "pay with 4111 1111 1111 1111, ",
    "names upon names": "api_id=pwd=",
    "names with words": "password: required, API_KEY=your_api_key_goes_here ",
    "one endless name": "api_secret_",
    "curl with no user": "curl -u a ",
    "curl with stand-ins": "curl -u name:password ",
    "connection strings": "host=a;pwd=x;",
    "unsigned addresses": "sv=1&sig=&",
    "prefixes": "tss_lip_prf_",
    "full-width digits": "４１１１ ",
    "near-phones": "ring +1 000 555 0132, ",
}


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def view_of(text: str) -> View:
    view = View(make_case({}, "benchmark", "2026-01-01T00:00:00.000Z"), Masker())
    view.text = text
    return view


def mask_and_quote(text: str) -> None:
    masker = masker_for(SCANS.values())
    for start in range(0, len(text), 100):
        masker.quote(text, start, start + 100)


def clean_text() -> bool:
    print("µs for 1 KB of clean text")
    fast = True
    for name, whole in CLEAN.items():
        text = whole[:1024]
        view = view_of(text)
        assert len(text) == 1024
        assert all(scan.observe(view).label == "clean" for scan in SCANS.values())
        works = {label: partial(scan.observe, view) for label, scan in SCANS.items()}
        works["Masker.value"] = partial(Masker().value, {"content": text})
        times = {label: seconds(work, 5000) * 1e6 for label, work in works.items()}
        print(f"  {name:22}", *(f"{label} {spent:5.1f} " for label, spent in times.items()))
        fast &= sum(times[label] for label in SCANS) <= CLEAN_MICROSECONDS_MAX
    metadata = ["t-17", {"language": "en"}, {"model": "small-1", "trace_id": chars(32)}]
    spent = seconds(partial(Masker().value, metadata), 20_000) * 1e6
    print(f"  {'id, slices and source':22} Masker.value {spent:5.1f}")
    return fast


def varied_text() -> bool:
    """One text, scanned again and again, would hide a first pass that outgrows its cache."""
    source = "".join(
        path.read_text(encoding="utf-8") for path in sorted(STANDARD_LIBRARY.glob("*.py"))
    )
    texts = [source[at : at + 1024] for at in range(0, len(source), 1024)]
    print(f"µs a KB of Python's own source, {len(texts):,} KB: the first time, and again")
    total = 0.0
    for label, scan in SCANS.items():
        first, again = (
            seconds(lambda s=scan: [s.scanner(text) for text in texts]) * 1e6 / len(texts)
            for _ in range(2)
        )
        print(f"  {label:22} {first:5.1f} {again:5.1f}")
        total += again
    return total <= CLEAN_MICROSECONDS_MAX


def growth(largest_kib: int) -> bool:
    sizes = [largest_kib // 16, largest_kib]
    print(f"µs a KB at {sizes[0]:,} KiB and at {sizes[1]:,} KiB")
    works: dict[str, Callable[[str], object]] = {
        label: lambda t, s=scan: s.observe(view_of(t)) for label, scan in SCANS.items()
    }
    works["quote every 100"] = mask_and_quote
    linear = True
    for name, unit in HOSTILE.items():
        texts = {kib: unit * (kib * 1024 // len(unit.encode())) for kib in sizes}
        cells = []
        for label, work in works.items():
            work(unit * 2)
            small, large = (seconds(partial(work, texts[kib])) * 1e6 / kib for kib in sizes)
            cells.append(f"{label} {small:6.0f} {large:6.0f} ")
            linear &= large < small * GROWTH_MAX + 5
        print(f"  {name:22}", *cells, flush=True)
    return linear


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest-kib", type=int, default=8192)
    largest_kib = parser.parse_args().largest_kib
    return 0 if all([clean_text(), varied_text(), growth(largest_kib)]) else 1


if __name__ == "__main__":
    raise SystemExit(main())
