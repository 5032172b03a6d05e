import asyncio
import sys
import textwrap
from pathlib import Path

import click

from ...audit.explanation import explain as explain_history
from ...reporting.terminal import note, print_json, say, styled, table
from ...reporting.wording import dollars
from ...review.history import History, find_histories
from ...schemas.errors import UserError
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.topics import Topic
from ..exits import INCOMPLETE
from ..options.common import LOG, Common, common_options

_SHOWN_CHARS = 600


@click.command()
@click.argument("case")
@click.option("--full", is_flag=True, help="Show long values whole, and the judges' prompts.")
@click.option(
    "--export",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write the case as a folder that another engineer can grade.",
)
@click.option(
    "--rerun",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Ask each judge N times more, to see if it is stable. The calls are paid for.",
)
@common_options("graders", *LOG, "json")
def explain(case: str, full: bool, export: Path | None, rerun: int | None, common: Common) -> None:
    """Show what each grader saw of a case, and which clause decided it. Secrets are masked.

    CASE is its id, its key, or the id of one of its decisions.

    \b
    Examples:
      vetoline explain leaked-key
      vetoline explain unknown-rule --export for-review
      vetoline explain unknown-rule --rerun 5
    """
    histories = asyncio.run(histories_of(case, common))
    if export or rerun:
        if len(histories) > 1:
            keys = ", ".join(history.decision.case_key for history in histories[:5])
            raise UserError(f"{len(histories)} cases have this id. Name one by its key: {keys}.")
        if export:
            _export(histories[0], export)
        if rerun:
            _rerun(histories[0], rerun, full, common)
            return
    if len(histories) > 1 and not common.json:
        say(f"{len(histories)} different cases have this id.\n")
    for history in histories:
        explanation = explain_history(history)
        if common.json:
            print_json(explanation)
        elif not export:
            _show(explanation, full)


def _export(history: History, folder: Path) -> None:
    from ...audit.bundle import write_bundle

    masked = write_bundle(history, folder)
    note(f"Wrote {folder}. To grade it again, run there: vetoline grade case.jsonl")
    if masked:
        note(f"Masked: {', '.join(masked)}. A grader that objected to that text will now pass.")


def _rerun(history: History, count: int, full: bool, common: Common) -> None:
    from ...audit.rerun import rerun
    from ...streams.contract_files import load_contract
    from ..reruns import show_reruns

    contract = load_contract(common.graders_path(), None, common.judge)
    reruns = asyncio.run(rerun(history, contract, count))
    if common.json:
        print_json({**explain_history(history), "reruns": reruns})
    else:
        _show(explain_history(history), full)
        show_reruns(reruns)
    if any(one.answered < count for one in reruns):
        sys.exit(INCOMPLETE)


async def histories_of(case: str, common: Common) -> list[History]:
    async with common.log() as log:
        if histories := await find_histories(log, case):
            return histories
    cure = "It may still be open, unreadable, or left out by sampling."
    if not common.kafka:
        async with common.log(all_runs=True) as log:
            async for entries in log.read(Topic.DISPOSITIONS, containing=case):
                for run, _, decision in entries:
                    if case in (decision.case_id, decision.case_key, decision.id):
                        cure = f"Run {run} has one: add --run {run}."
    where = f"on Kafka at {common.kafka}" if common.kafka else f"in {common.store}"
    raise UserError(f'There is no decision for "{case}" {where}. {cure}')


def _show(case: JsonObject, full: bool) -> None:
    veto = (", vetoed", "red") if case["vetoed"] else ""
    say((case["case_id"], "bold"), ": ", styled(case["disposition"]), veto)
    policy = case["policy"]
    say((f"Revision {case['revision']} under {policy['id']} ({policy['digest']})", "dim"))
    say((f"Key {case['case_key']}, received {case['received_at']}", "dim"))
    if case["routes"]:
        say(f"Routed to {', '.join(case['routes'])}")
    table(
        ["", "Clause", "Reason", "Meaning"],
        (
            ["also" if index else ("decided", "bold"), r["clause"], r["code"], r["meaning"]]
            for index, r in enumerate(case["reasons"])
        ),
    )
    if override := case["override"]:
        say(("\nOverride", "bold"))
        for key in ("owner", "reason", "evidence", "expires_at"):
            if override[key]:
                _field(key, override[key], full)
    shown: dict[str, str] = {}
    for grade in case["grades"]:
        _show_grade(grade, shown, full)
    if case["case"] is None:
        say("\nRetention has removed the case itself, so what the checks saw cannot be shown.")
    if len(case["revisions"]) > 1:
        table(
            [">Revision", "Decided", "Disposition", "Reason", "Decision"],
            (
                [
                    str(d["revision"]),
                    d["decided_at"],
                    styled(d["disposition"]),
                    d["reasons"][0]["code"],
                    d["id"],
                ]
                for d in case["revisions"]
            ),
        )
    say()


def _show_grade(grade: JsonObject, shown: dict[str, str], full: bool) -> None:
    label = f" ({grade['label']})" if grade["label"] not in (None, grade["status"]) else ""
    score = "" if grade["score"] is None else f", score {grade['score']:g}"
    about = f"  {grade['severity']}, version {grade['version']}"
    say(
        "\n", (grade["grader"], "bold"), ": ", styled(grade["status"]), label, score, (about, "dim")
    )
    for name, value in grade["saw"].items():
        text = "(not in the case)" if value is None else as_text(value)
        first = shown.setdefault(text, grade["grader"])
        repeated = first != grade["grader"] and len(text) > 60
        _field(f"saw {name}", f"(the same as {first})" if repeated else text, full)
    for name, value in grade["evidence"].items():
        _field(name, value, full)
    if call := grade["call"]:
        tokens = f"{call['input_tokens'] or '?'} tokens in, {call['output_tokens'] or '?'} out"
        reused = ", reused from an earlier call" if call["reused"] else ""
        cost = f"cost {dollars(call['cost_usd'])}{reused}"
        _field("call", f"{call['model']}, {call['latency_ms']} ms, {tokens}, {cost}", full)
    for prompt in grade["prompts"] if full else ():
        for message in prompt:
            _field(f"prompt, {message['role']}", message["content"], full)


def _field(name: str, value: Json, full: bool) -> None:
    is_table = isinstance(value, list) and value and isinstance(value[0], dict)
    text = "".join(f"\n{as_text(row)}" for row in value) if is_table else as_text(value)
    if len(text) > _SHOWN_CHARS and not full:
        text = f"{text[:_SHOWN_CHARS]}… ({len(text) - _SHOWN_CHARS:,} more characters with --full)"
    first, newline, rest = text.partition("\n")
    say((f"  {name}: ", "dim"), first, newline, textwrap.indent(rest, "    "))
