import asyncio
import math
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from ...quality.calibration.checking import check_contract
from ...readers import describe_skipped
from ...reporting.terminal import Progress, note, print_json, say, table
from ...reporting.wording import counted, dollars
from ...schemas.errors import UserError
from ...schemas.jsontext import Json, JsonObject, as_text
from ..common import Common
from ..exits import INCOMPLETE
from ..options import CONTRACT, PATH, READING, command, setting

_SHOWN_CHARS = 200
_UNREAD = {
    "unread_content": "with output that could not be read, for review",
    "cut_off": "cut off by the provider, for review",
    "unread_input": "with input that is not known, kept as it came",
}


@command(*READING, *CONTRACT, "json")
@click.argument("files", nargs=-1, type=PATH, metavar="[FILE]...")
@setting(
    "--per-hour",
    type=click.FloatRange(0, min_open=True),
    default=1000,
    metavar="N",
    help="The outputs an hour for which to estimate the judges' calls and cost.",
)
def check(files: Sequence[Path], per_hour: float, common: Common) -> None:
    """Validate the graders and the policy, and show what each grader can do to a case
    and whether its calibration is current.

    With FILE it also shows what it understood of the file, runs the checks, fills the judges'
    prompts and estimates their cost. It calls no judge and stores nothing. It exits 2 if a grader
    can read none of the cases, and 3 if records are unreadable.

    \b
    Example:
      vetoline check traffic.jsonl --per-hour 50000
    """
    given = common.contract(), common.graders_path(), files, common.mapping
    with Progress("Tried") as progress:
        result, rejects = asyncio.run(check_contract(*given, per_hour, progress.update))
    if common.json:
        print_json(result)
    else:
        _show(result)
    for example in rejects.examples:
        note(f"Unreadable: {example}")
    for problem in result.get("problems", []):
        if problem["cases"] == result["cases"]:
            raise UserError(f"{problem['grader']} can grade none of them: {problem['message']}")
    if rejects.unreadable:
        sys.exit(INCOMPLETE)


def _show(result: JsonObject) -> None:
    policy = result["policy"]
    graders = counted(len(result["graders"]), "grader")
    say((policy.id, "bold"), f" ({policy.digest}) and its {graders} are valid.")
    table(
        ["Grader", "Severity", "Input", "Slices", "Owner", "Consequence"],
        (
            [
                f"{g['name']}\n  {g['type']}",
                g["severity"],
                "\n".join(g["input"]),
                _scope(g),
                g["owner"] or "-",
                "\n".join(g["consequence"]),
            ]
            for g in result["graders"]
        ),
    )
    _show_calibrations(result["calibration"])
    if "cases" in result:
        _show_understood(result["understood"])
        errors = "These would be errors:" if result["problems"] else "No grader would err."
        say(f"\nTried on {counted(result['cases'], 'case')}. {errors}")
    if result.get("problems"):
        table(
            ["Grader", ">Cases", "Example", "Message"],
            (
                [p["grader"], f"{p['cases']:,}", p["example"], p["message"]]
                for p in result["problems"]
            ),
        )
    if estimate := result.get("estimate"):
        say(
            f"\nAt {estimate['outputs_per_hour']:,.0f} such outputs an hour, the judges take about "
            f"{estimate['calls_per_hour']:,.0f} calls and {estimate['tokens_per_hour']:,.0f} "
            f"tokens an hour; cost {dollars(estimate['cost_usd_per_hour'])}."
        )
        if (rate := estimate["rate_that_fits"]) is not None:
            say(f"The highest sampling.rate within the cap is {math.floor(rate * 1e5) / 1e5:g}.")
    for warning in result["warnings"]:
        say(("\nWarning: ", "yellow"), warning)


def _show_understood(read: JsonObject) -> None:
    say(
        (f"\nRead as {' and '.join(read['shapes'].values())}: ", "bold"),
        counted(read["turns"], "turn"),
    )
    if first := read["first"]:
        calls = [
            f"{call['name']}({call['arguments']})" for call in first["calls"] if "name" in call
        ]
        rows = {
            "Question": [first["question"] or "(none found)"],
            "Calls": calls or ["(none)"],
            "Answer": [first["answer"] or "(no text)"],
            "item has": [", ".join(first["item"]) or "(nothing)"],
        }
        table(["The first", first["id"]], ([k, "\n".join(map(_short, v))] for k, v in rows.items()))
    for flaw, found in read["unread"].items():
        example = ": ".join(filter(None, map(_short, found["example"].values())))
        say(
            (f"{counted(found['turns'], 'turn')} {_UNREAD[flaw]}", "yellow"), f", such as {example}"
        )
    for line in describe_skipped(Counter(read["skipped"])):
        say(("Left out: ", "yellow"), line)
    if not read["unread"] and not read["skipped"]:
        say("Every part of these turns was read.")


def _short(value: Json) -> str:
    text = " ".join(as_text(value).split())
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"


def _show_calibrations(calibrations: JsonObject) -> None:
    def detail(one: JsonObject) -> str:
        kind = "model-labelled case" if one["model_labelled"] else "case"
        return one["why"] or f"on {counted(one['cases'], kind)}, {one['at'][:10]}"

    if any(one["at"] for one in calibrations.values()):
        rows = ([name, one["state"], detail(one)] for name, one in calibrations.items())
        table(["Calibration of", "State", "Detail"], rows)
    else:
        say('\nNothing is calibrated yet. "vetoline calibrate FILE" tests it against labels.')


def _scope(grader: JsonObject) -> str:
    lines = [f"{name}: {', '.join(values)}" for name, values in grader["slices"].items()]
    return "\n".join([*lines, *([f"if {grader['applies']}"] if grader["applies"] else [])]) or "all"
