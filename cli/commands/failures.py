from functools import partial

import click

from ...quality.failures.document import failures_document
from ...quality.failures.reading import read_failures
from ..common import Common
from ..options import CANDIDATE, LOG, PAGES, command


@command(*CANDIDATE, *PAGES, *LOG, "json")
@click.option("--embeddings", metavar="MODEL", help="Group reasons by meaning, in any language.")
@click.option("--titles", metavar="MODEL", help="Have this model write the modes' titles.")
def failures(embeddings: str | None, titles: str | None, common: Common) -> None:
    """Group the failing cases by what went wrong, largest group first.

    A check's failures group by their evidence, and a judge's by the words of its reasons.
    It reads the cases that "report" counts, calls no model unless asked to, and exits 0.

    \b
    Example:
      vetoline failures --since 24h --html failures.html
    """
    common.protect()
    found = common.ask(partial(read_failures, embeddings=embeddings, titles=titles))
    common.show(found, failures_document(found, common.candidate))
