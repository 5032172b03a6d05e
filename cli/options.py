"""The options that commands share, and the decorator that makes a command of a function."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ..reporting.terminal import note
from ..schemas import times
from ..schemas.errors import UserError
from .common import Common

PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False)
FOLDER = click.Path(path_type=Path, file_okay=False)

CONTRACT = ("graders", "policy", "judge")
KAFKA = ("kafka", "prefix")
LOG = ("store", "run", *KAFKA)
TIMES = ("since", "until")
CANDIDATE = ("slice", *TIMES)
READING = ("output-column", "map", "records", "encoding", "unit")
PAGES = ("markdown", "html")
REPORTS = ("junit", *PAGES)
# Every command accepts these, so that a script can give each command the same ones.
_ALWAYS = (*CONTRACT, *LOG, "json")


class Moment(click.ParamType):
    """A time in ISO 8601, or a span: so long ago, or so long `ahead`."""

    name = "TIME"

    def __init__(self, *, ahead: bool = False) -> None:
        self._ahead = ahead

    def convert(self, value: str, param: Any, ctx: Any) -> times.Timestamp:
        try:
            return times.parsed(value, ahead=self._ahead)
        except ValueError as error:
            self.fail(str(error))


class _NameValue(click.types.StringParamType):
    # Not the default of spaces, which the names of columns often hold.
    envvar_list_splitter = ","


def _known_encoding(_context: click.Context, _option: click.Parameter, name: str | None) -> Any:
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise click.BadParameter(f'"{name}" is not known. Try cp1252, or shift_jis.') from None
    return name


def _by_name(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> Any:
    found: dict[str, list[str]] = {}
    for pair in dict.fromkeys(pairs):
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter("write NAME=VALUE, such as prompt=v8.", param_hint="--slice")
        found.setdefault(name, []).append(value)
    return found


_SHARED: dict[str, dict[str, Any]] = {
    "slice": {
        "multiple": True,
        "metavar": "NAME=VALUE",
        "callback": _by_name,
        "help": "Only cases in this slice. It can be repeated.",
    },
    "since": {"type": Moment(), "help": "From this time, or so long ago: 24h."},
    "until": {"type": Moment(), "help": "Only what is before this time."},
    "junit": {"type": FILE, "help": "Also write JUnit XML, for a CI system."},
    "markdown": {"type": FILE, "help": "Also write Markdown, for a pull request."},
    "html": {"type": FILE, "help": "Also write one self-contained page, with plots."},
    "output-column": {
        "metavar": "NAME",
        "help": 'The column of a sheet that holds the output.  [default: "output"]',
    },
    "map": {
        "metavar": "FIELD=PATH",
        "type": _NameValue(),
        "multiple": True,
        "help": "Where your records keep a field, such as output=answer.text or "
        "slices.language=lang. May be repeated.",
    },
    "records": {
        "metavar": "PATH",
        "help": "The list of records within a JSON document, such as results.rows; or a worksheet.",
    },
    "encoding": {
        "metavar": "NAME",
        "callback": _known_encoding,
        "help": "Of text files with no byte-order mark, such as cp1252.  [default: utf-8]",
    },
    "unit": {
        "type": click.Choice(["turn", "call"]),
        "default": "turn",
        "help": "What a case is in a trace or a transcript: a whole turn, or one model call.",
    },
    "graders": {"type": PATH, "metavar": "FILE", "help": "[default: graders.* here]"},
    "policy": {"type": PATH, "metavar": "FILE", "help": "[default: policy.* by the graders]"},
    "judge": {"metavar": "MODEL", "help": "Use this model for every judge."},
    "store": {"type": PATH, "metavar": "DIR", "default": ".vetoline"},
    "run": {"type": int, "metavar": "N", "help": "A run of the store.  [default: the latest]"},
    "kafka": {"metavar": "HOST:PORT", "help": "The broker."},
    "prefix": {"default": "vetoline", "help": "Of the topics' names."},
    "json": {"is_flag": True, "help": "Print JSON."},
}


def setting(flag: str, *parameter: str, **attributes: Any) -> Callable[[Any], Any]:
    """An option that can also be given as the variable VETOLINE_<OPTION>."""
    variable = "VETOLINE_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *parameter, envvar=variable, **attributes)


def command(
    *shown: str, without: str = "", kafka_only: bool = False, **attributes: Any
) -> Callable[[Any], click.Command]:
    """Make a command, whose function is passed the shared options as `common`.

    Its help lists the `shown` ones. `without` is one that it defines itself. With `kafka_only`,
    a `--store` is never taken for its log.
    """
    names = [name for name in _SHARED if name in (*shown, *_ALWAYS) and name != without]
    # A command that checks nothing must not overwrite the files that a variable names for a check.
    typed_only = CANDIDATE if "junit" in shown else (*CANDIDATE, *PAGES)

    def decorate(function: Callable[..., None]) -> click.Command:
        @wraps(function)
        def with_common(**values: Any) -> None:
            shared = {key: values.pop(key) for key in (name.replace("-", "_") for name in names)}
            source = click.get_current_context().get_parameter_source
            typed = {key for key in shared if source(key) is ParameterSource.COMMANDLINE}
            if "kafka" in typed and "kafka" not in shown and "store" in shown:
                raise UserError('This command works on a store. For Kafka, use "vetoline send".')
            # What is typed wins over the environment.
            names_a_store = typed & {"store", "run"} and "kafka" not in typed
            if names_a_store and "kafka" in shown and not kafka_only:
                shared["kafka"] = None
            common = Common(**shared)
            mapped = common.mapping.fields if common.map else ()
            try:
                function(common=common, **values)
            finally:
                for field, path in mapped:
                    if common.mapping.met.get(path) is False:
                        note(f'No record had "{path}", so --map {field}={path} did nothing.')

        made = click.command(**attributes)(with_common)
        for name in names:
            option = click.option if name in typed_only else setting
            option(f"--{name}", hidden=name not in shown, **_SHARED[name])(made)
        return made

    return decorate


files_argument = click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
partitions_option = setting(
    "--partitions",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="For topics that do not exist yet; it cannot change later.  [default: 8]",
)
ignore_label_option = setting(
    "--ignore-label",
    "ignored",
    multiple=True,
    metavar="NAME",
    help="Pass over the labels of this name. May be repeated.",
)
