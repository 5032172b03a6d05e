import shlex
import shutil
from pathlib import Path

import click

from ...reporting.terminal import print_json, say
from ...schemas.errors import UserError
from ..common import Common
from ..options import PATH, command

STARTER = Path(__file__).parent.parent / "starter"


@command("json")
@click.argument("folder", default=".", type=PATH, metavar="[DIR]")
def init(folder: Path, common: Common) -> None:
    """Write the starter project: graders, policy and traffic of a refund assistant.

    With them come an agent's traces, a RAG application's answers, a candidate for the gate,
    model-labelled sentinels and calibration cases, and a GitHub Actions workflow. It overwrites
    nothing.

    \b
    Example:
      vetoline init my-project
    """
    names = sorted(path.relative_to(STARTER) for path in STARTER.rglob("*") if path.is_file())
    if taken := [str(name) for name in names if (folder / name).exists()]:
        raise UserError(f"{folder} already has {', '.join(taken)}. Name another directory.")
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(STARTER / name, folder / name)
    if common.json:
        print_json({"written": [str(folder / name) for name in names]})
        return
    say("\n".join(f"Wrote {folder / name}" for name in names), "\n\nNext:")
    if folder != Path():
        say(f"  cd {shlex.quote(str(folder))}")
    say(
        "  vetoline grade traffic.jsonl --graders graders-checks.yaml --policy policy-checks.json\n"
        "  vetoline grade traffic.jsonl    # with the judges; needs OPENAI_API_KEY\n"
        "  (cd agent && vetoline grade traces.jsonl)    # an agent's whole turns\n"
        "  (cd rag && vetoline compare answers.jsonl answers-v2.jsonl)    # which is better?"
    )
