"""The options of every command that reads the user's own records."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import click

from ...reporting.terminal import note


class _NameValue(click.types.StringParamType):
    # Not the default of spaces, which the names of columns often hold.
    envvar_list_splitter = ","


def _known_encoding(_context: click.Context, _option: click.Parameter, name: str | None) -> Any:
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise click.BadParameter(f'"{name}" is not known. Try cp1252, or shift_jis.') from None
    return name


def mapping_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options on how to read, and pass the command their `mapping`."""

    @click.option(
        "--output-column",
        metavar="NAME",
        envvar="VETOLINE_OUTPUT_COLUMN",
        help='The column of a sheet that holds the output.  [default: "output"]',
    )
    @click.option(
        "--map",
        "pairs",
        metavar="FIELD=PATH",
        type=_NameValue(),
        multiple=True,
        envvar="VETOLINE_MAP",
        help="Where your records keep a field, such as output=answer.text or "
        "slices.language=lang. May be repeated.",
    )
    @click.option(
        "--records",
        metavar="PATH",
        envvar="VETOLINE_RECORDS",
        help="The list of records within a JSON document, such as results.rows; or a worksheet.",
    )
    @click.option(
        "--encoding",
        metavar="NAME",
        envvar="VETOLINE_ENCODING",
        callback=_known_encoding,
        help="Of text files with no byte-order mark, such as cp1252.  [default: utf-8]",
    )
    @click.option(
        "--unit",
        type=click.Choice(["turn", "call"]),
        default="turn",
        show_default=True,
        envvar="VETOLINE_UNIT",
        help="What a case is in a trace or a transcript: a whole turn, or one model call.",
    )
    @wraps(command)
    def with_mapping(
        *args: Any, output_column: str | None, pairs: tuple[str, ...], **options: Any
    ) -> Any:
        from ...readers import Mapping

        how = {name: options.pop(name) for name in ("records", "encoding", "unit")}
        mapping = replace(Mapping.parse(pairs, output_column), **how)
        try:
            return command(*args, mapping=mapping, **options)
        finally:
            for field, path in mapping.fields:
                if mapping.met.get(path) is False:
                    note(f'No record had "{path}", so --map {field}={path} did nothing.')

    return with_mapping
