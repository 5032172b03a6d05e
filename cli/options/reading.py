"""The options of every command that reads the user's own records."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from ...reporting.terminal import note


class _Pair(click.types.StringParamType):
    # Not the default of spaces, which the names of columns often hold.
    envvar_list_splitter = ","


def mapping_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--output-column` and `--map`, and pass the command their `mapping`."""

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
        type=_Pair(),
        multiple=True,
        envvar="VETOLINE_MAP",
        help="Where your records keep a field, such as output=answer.text or "
        "slices.language=lang. May be repeated.",
    )
    @wraps(command)
    def with_mapping(
        *args: Any, output_column: str | None, pairs: tuple[str, ...], **options: Any
    ) -> Any:
        from ...readers import Mapping

        mapping = Mapping.parse(pairs, output_column)
        try:
            return command(*args, mapping=mapping, **options)
        finally:
            for field, path in mapping.fields:
                if mapping.met.get(path) is False:
                    note(f'No record had "{path}", so --map {field}={path} did nothing.')

    return with_mapping
