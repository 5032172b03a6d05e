import asyncio
import shlex
from pathlib import Path

import click
import msgspec

from ...readers import Mapping, read_files
from ...reporting.terminal import note, print_json, say, styled, table
from ...reporting.wording import counted
from ...review.labels import labelled_cases, read_labels
from ...schemas.errors import UserError
from ...schemas.jsontext import dumps
from ...schemas.labels import Label, standing
from ...schemas.topics import Topic
from ...streams.private_files import new_file
from ..options.common import KAFKA, Common, common_options

_NONE_YET = 'There are no labels yet. Give some in "vetoline console" or with "vetoline label".'


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write the labelled cases as JSON lines, for calibrate. Their text is not masked.",
)
@common_options("store", *KAFKA, "json")
def labels(out: Path | None, common: Common) -> None:
    """List people's labels, corrected ones too, or export those that stand as a cases file.

    \b
    Example:
      vetoline labels --out reviewed.jsonl && vetoline calibrate reviewed.jsonl
    """
    asyncio.run(_export(out, common) if out else _list(common))


async def _list(common: Common) -> None:
    async with common.log(all_runs=True) as log:
        history = await read_labels(log)
        ids = dict.fromkeys((label.case_key for label in history), "")
        async for entries in log.read(Topic.DISPOSITIONS, partitions=None if ids else ()):
            ids |= {d.case_key: d.case_id for _, _, d in entries if d.case_key in ids}
    stands = set(standing(history))
    if common.json:
        rows = [
            {"case_id": ids[one.case_key] or None, "corrected": one not in stands}
            | msgspec.to_builtins(one)
            for one in history
        ]
        print_json({"labels": rows})
    elif not history:
        say(_NONE_YET)
    else:
        table(
            ["Case", "Criterion", "Label", "By", "Given", "Notes", "Rationale"],
            (
                [
                    *(ids[one.case_key] or one.case_key, one.criterion, styled(one.label), one.by),
                    one.at[:16].replace("T", " "),
                    _notes(one, corrected=one not in stands),
                    one.rationale,
                ]
                for one in history
            ),
        )


def _notes(label: Label, corrected: bool) -> str:
    notes = {"blind": label.blind, label.mark or "": label.mark, "corrected": corrected}
    return ", ".join(name for name, holds in notes.items() if holds)


async def _export(out: Path, common: Common) -> None:
    written = 0
    has_cases = out.is_file() and out.stat().st_size
    others = {case.id for case in read_files([out], Mapping())} if has_cases else set()
    async with common.log(all_runs=True) as log:
        if not (history := await read_labels(log)):
            raise UserError(_NONE_YET)
        out.parent.mkdir(parents=True, exist_ok=True)
        # A scan can be tested only on raw text, so the file is as private as the store.
        with new_file(out) as lines:
            async for row in labelled_cases(log, history):
                lines.write(dumps(row) + b"\n")
                others.discard(row["id"])
                written += 1
            if others:
                raise UserError(
                    f"{out} has {counted(len(others), 'case')} that this would lose. "
                    "Choose another name."
                )
    if gone := len({label.case_key for label in history}) - written:
        note(f"Left out: {counted(gone, 'labelled case')} that the log does not hold.")
    if common.json:
        print_json({"cases": written, "left_out": gone})
    else:
        say(f"Wrote {counted(written, 'case')} to {out}, with their text unmasked.")
        say(f"Next: vetoline calibrate {shlex.quote(str(out))}")
