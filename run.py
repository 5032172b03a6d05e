"""Sets up a virtual environment in .venv, and runs the tests or a vetoline command in it.

    python3 run.py demo      any vetoline command, with its options
    python3 run.py test      the tests; options go to pytest
    python3 run.py lint      ruff and pyright

It needs only Python. It installs the locked versions, and again only when they change.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
BIN = ENVIRONMENT / "bin"


def install(extras: str) -> None:
    wanted = (ROOT / "constraints.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed{extras}-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if stamp.exists():
        return
    print("Installing vetoline into .venv; this happens once.", file=sys.stderr)
    if not (BIN / "pip").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
    pip = [BIN / "python", "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt"]
    if subprocess.run([*pip, "--editable", f".{extras}"], cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("vetoline needs Python 3.11 or later.")
    if not arguments:
        sys.exit(__doc__)
    command, *options = arguments
    install("[dev]" if command in ("test", "lint") else "")
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    if command == "lint":
        for tool in ("ruff check", "ruff format --check", "pyright"):
            if code := subprocess.run(tool.split(), cwd=ROOT).returncode:
                sys.exit(code)
    elif command == "test":
        os.chdir(ROOT)
        # The tests start many commands, and without bytecode each compiles the source anew.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        # Many tests wait for a timeout or a rebalance, so this pays even on two cores.
        spread = ["--numprocesses", "3", "--dist", "loadfile", "--no-loadscope-reorder"]
        os.execvp("pytest", ["pytest", *spread, *options])
    else:
        os.execvp("vetoline", ["vetoline", *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
