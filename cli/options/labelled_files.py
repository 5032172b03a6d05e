"""How `calibrate` and `compare` open their files."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import click

from ...graders.base import AnyGrader
from ...quality.calibration.examining import Examiner
from ...quality.calibration.labelled_set import LabelledSet
from ...readers import Mapping, describe_skipped
from ...reporting.terminal import Progress, note

ignore_label_option = click.option(
    "--ignore-label",
    "ignored",
    multiple=True,
    metavar="NAME",
    envvar="VETOLINE_IGNORE_LABEL",
    help="Pass over the labels of this name. May be repeated.",
)


@contextmanager
def examiner_of(
    files: Sequence[Path],
    mapping: Mapping,
    graders: Sequence[AnyGrader],
    ignored: Collection[str],
    store: Path,
) -> Iterator[Examiner]:
    with closing(LabelledSet(graders, ignored)) as cases:
        cases.read(files, mapping)
        for line in describe_skipped(cases.skipped):
            note(f"Left out {line}")
        with Progress("Graded") as progress, closing(Examiner(cases, store, progress.update)) as it:
            yield it
