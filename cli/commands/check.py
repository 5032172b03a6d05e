import asyncio
import math
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from ...graders.base import AnyGrader
from ...graders.panel import Panel
from ...graders.spec import NOT_APPLICABLE, UNSUPPORTED_SLICE
from ...policy.consequences import consequences, warnings
from ...policy.contract import Contract
from ...quality.calibration.saved import CalibrationStatus, calibration_path, calibration_statuses
from ...quality.calibration.trial import Trial
from ...quality.calibration.trust import calibration_warnings
from ...quality.calibration.understood import Understood
from ...readers import Mapping, describe_skipped, read_files
from ...reporting.outcome import Rejects
from ...reporting.terminal import Progress, print_json, say, table
from ...reporting.wording import counted, dollars
from ...schemas.errors import UserError
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.records import Case, DeadLetter
from ...streams.batching import batched
from ..common import Common
from ..exits import BAD_USAGE, INCOMPLETE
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
    contract = common.contract()
    calibrations = calibration_statuses(contract, calibration_path(common.graders_path()))
    result: JsonObject = {
        "policy": contract.policy.ref,
        "graders": [_described(contract, grader) for grader in contract.graders],
        "calibration": {name: _calibration(one) for name, one in calibrations.items()},
        "warnings": [*warnings(contract), *calibration_warnings(contract, calibrations)],
    }
    try:
        Panel(contract.graders, contract.masker).require_keys()
    except UserError as error:
        result["warnings"].append(str(error))
    rejects = Rejects(contract.masker)
    if files:
        understood = Understood(contract.masker)
        trial = asyncio.run(_try(contract, files, common.mapping, rejects, understood))
        result["understood"] = understood.as_json(common.mapping, rejects.skipped)
        result["warnings"] += _never_applied(contract, trial)
        result |= {"cases": trial.cases, "unreadable": rejects.unreadable}
        result["problems"] = [
            {"grader": grader, "code": code, **asdict(problem)}
            for (grader, code), problem in trial.problems.items()
        ]
        if contract.judges and trial.cases:
            result["estimate"] = _estimate(trial, per_hour)
    result["warnings"] = contract.masker.value(result["warnings"])
    if common.json:
        print_json(result)
    else:
        _show(result)
    for example in rejects.examples:
        click.echo(f"Unreadable: {example}", err=True)
    for problem in result.get("problems", []):
        if problem["cases"] == result["cases"]:
            click.echo(
                f"{problem['grader']} can grade none of them: {problem['message']}", err=True
            )
            sys.exit(BAD_USAGE)
    if rejects.unreadable:
        sys.exit(INCOMPLETE)


async def _try(
    contract: Contract,
    files: Sequence[Path],
    mapping: Mapping,
    rejects: Rejects,
    understood: Understood,
) -> Trial:
    trial = Trial(contract)
    try:
        with Progress("Tried") as progress:
            for batch in batched(read_files(files, mapping, rejects.skipped), 256):
                rejects.add([record for record in batch if isinstance(record, DeadLetter)])
                cases = [record for record in batch if isinstance(record, Case)]
                understood.add(cases)
                await trial.add(cases)
                progress.update(trial.cases)
    finally:
        await contract.close()
    return trial


def _described(contract: Contract, grader: AnyGrader) -> JsonObject:
    settings = grader.settings
    fields = (field.text for template in grader.reads.values() for field in template.fields)
    return {
        "name": grader.name,
        "type": settings.type,
        "version": grader.version,
        "severity": settings.severity,
        "required": grader.name in contract.policy.rules.required,
        "input": list(dict.fromkeys(fields)),
        "slices": settings.slices,
        "applies": settings.applies,
        "owner": settings.owner,
        "consequence": consequences(contract.policy.rules, grader),
    }


def _calibration(status: CalibrationStatus) -> JsonObject:
    saved = status.calibrated
    return {
        "state": status.state,
        "why": status.why,
        "cases": saved and saved.confusion.decided,
        "model_labelled": saved and saved.model_labelled,
        "at": saved and saved.at,
    }


def _never_applied(contract: Contract, trial: Trial) -> list[str]:
    causes = {NOT_APPLICABLE: '"applies" is false for', UNSUPPORTED_SLICE: '"slices" leaves out'}
    required = contract.policy.rules.required
    return [
        f"{grader}: its {causes[label]} every one of these cases."
        + " It is required, so they would not open the gate." * (grader in required)
        for (grader, label), count in trial.outcomes.items()
        if label in causes and count == trial.cases
    ]


def _estimate(trial: Trial, per_hour: float) -> JsonObject:
    scale, demand = per_hour / trial.cases, trial.sampled
    return {
        "outputs_per_hour": per_hour,
        "calls_per_hour": demand.calls * scale,
        "tokens_per_hour": demand.tokens * scale,
        "cost_usd_per_hour": None if demand.cost_usd is None else demand.cost_usd * scale,
        "rate_that_fits": trial.rate_that_fits(per_hour),
    }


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
