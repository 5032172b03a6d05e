"""The options that say where a result is shown, and the exit code that follows from it."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn, Protocol

import click

from ...reporting.document import Document
from ...reporting.emit import Destination, emit
from ..exits import DOES_NOT_HOLD, INCOMPLETE

_FORMATS = {
    "junit": "Also write JUnit XML, for a CI system.",
    "markdown": "Also write Markdown, for a pull request.",
    "html": "Also write one self-contained page, with plots.",
}
_EXITS = {"pass": 0, "fail": DOES_NOT_HOLD, "incomplete": INCOMPLETE}


def report_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--junit`, `--markdown` and `--html`, and pass the command a `destination`."""
    return _with_formats(command, {name: f"VETOLINE_{name.upper()}" for name in _FORMATS})


def page_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same for a command that checks nothing. It must not overwrite a check's files."""
    return _with_formats(command, {"markdown": None, "html": None})


def _with_formats(
    command: Callable[..., Any], variables: dict[str, str | None]
) -> Callable[..., Any]:
    @wraps(command)
    def with_destination(*args: Any, **options: Any) -> Any:
        files = {name: path for name in variables if (path := options.pop(name))}
        return command(*args, destination=Destination(options["json"], files), **options)

    kind = click.Path(path_type=Path, dir_okay=False)
    for name, variable in reversed(variables.items()):
        click.option(f"--{name}", type=kind, envvar=variable, help=_FORMATS[name])(with_destination)
    return with_destination


class Documented(Protocol):
    def as_document(self) -> Document: ...


def show(result: Documented, as_json: bool) -> NoReturn:
    """`finish`, for a command that writes no report files."""
    finish(result, result.as_document(), Destination(as_json))


def finish(result: object, document: Document, destination: Destination) -> NoReturn:
    """Show the result, and exit as the document's conditions say."""
    emit(result, document, destination)
    sys.exit(_EXITS[document.result])
