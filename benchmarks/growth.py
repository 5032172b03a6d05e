"""How the embedded engine starts, and how it grows with the number and the size of outputs.

Run: python benchmarks/growth.py
"""

import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

from workload import VETOLINE, Usage, bytes_in, checks, measure, write_outputs


def grade(folder: Path, count: int, output_bytes: int = 1000) -> tuple[Usage, int]:
    """What a run used, and the bytes of its store."""
    (folder / "graders.json").write_text(json.dumps(checks(output_bytes)))
    cases = write_outputs(folder / "cases.jsonl", count, output_bytes)
    usage = measure([*VETOLINE, "grade", cases], folder)
    stored = bytes_in(folder / ".vetoline")
    shutil.rmtree(folder / ".vetoline")
    return usage, stored


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        helps = [measure([*VETOLINE, "--help"], folder).wall_s for _ in range(7)]
        ones = [grade(folder, 1)[0] for _ in range(7)]
        print(f"--help {median(helps):.2f} s; one case {median(one.wall_s for one in ones):.2f} s")
        start_s = median(one.cpu_s for one in ones)
        runs = [(100_000, 1000), (1_000_000, 1000), (10_000, 10_000), (2000, 100_000), (200, 10**6)]
        for count, output_bytes in runs:
            usage, stored = grade(folder, count, output_bytes)
            each_us = 1e6 * (usage.cpu_s - start_s) / count
            print(
                f"{count:>9,} outputs of {output_bytes // 1000:>4} KB: {each_us:>8,.0f} µs each, "
                f"{1000 * each_us / output_bytes:>5.1f} µs a KB, {usage.peak_mb:.0f} MB, "
                f"{stored / count:,.0f} bytes stored for each"
            )


if __name__ == "__main__":
    main()
