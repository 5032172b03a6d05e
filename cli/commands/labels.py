from pathlib import Path

import click

from ...reporting.emit import Destination, emit
from ...review.label_listing import export_document, export_labels, list_document, list_labels
from ..options.common import KAFKA, Common, common_options


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Write the labelled cases as JSON lines, for calibrate. Their text is not masked.",
)
@common_options("store", *KAFKA, "json")
def labels(out: Path | None, common: Common) -> None:
    """List people's labels, corrected ones too, or export the current ones as a cases file.

    \b
    Example:
      vetoline labels --out reviewed.jsonl && vetoline calibrate reviewed.jsonl
    """
    if out:
        done = common.with_log(lambda log: export_labels(log, out))
        emit(done, export_document(done, out), Destination(common.json))
    else:
        found = common.with_log(list_labels)
        emit(found, list_document(found), Destination(common.json))
