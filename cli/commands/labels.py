from pathlib import Path

import click

from ...review.label_listing import export_document, export_labels, list_labels
from ..common import Common
from ..options import FILE, KAFKA, command


@command("store", *KAFKA, "json")
@click.option(
    "--out",
    type=FILE,
    metavar="FILE",
    help="Write the labelled cases as JSON lines, for calibrate. Their text is not masked.",
)
def labels(out: Path | None, common: Common) -> None:
    """List people's labels, corrected ones too, or export the current ones as a cases file.

    \b
    Example:
      vetoline labels --out reviewed.jsonl && vetoline calibrate reviewed.jsonl
    """
    if out:
        done = common.with_log(export_labels, out)
        common.show(done, export_document(done, out))
    common.show(common.with_log(list_labels))
