"""The options that commands have in common. Each also reads VETOLINE_<OPTION>."""

import shlex
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from ...schemas.errors import UserError
from ...streams.contract_paths import graders_here, new_policy_of, policy_of

if TYPE_CHECKING:
    from ...policy.contract import Contract
    from ...streams.kafka.cluster import Cluster
    from ...streams.log import Log

T = TypeVar("T")

_PATH = click.Path(path_type=Path)

_OPTIONS: dict[str, dict[str, Any]] = {
    "graders": {"type": _PATH, "metavar": "FILE", "help": "[default: graders.* here]"},
    "policy": {"type": _PATH, "metavar": "FILE", "help": "[default: policy.* by the graders]"},
    "judge": {"metavar": "MODEL", "help": "Use this model for every judge."},
    "store": {"type": _PATH, "metavar": "DIR", "default": ".vetoline", "show_default": True},
    "run": {"type": int, "metavar": "N", "help": "A run of the store.  [default: the latest]"},
    "kafka": {"metavar": "HOST:PORT", "help": "The broker."},
    "prefix": {"default": "vetoline", "show_default": True, "help": "Of the topics' names."},
    "json": {"is_flag": True, "help": "Print JSON."},
}

CONTRACT = ("graders", "policy", "judge")
KAFKA = ("kafka", "prefix")
LOG = ("store", "run", *KAFKA)


@dataclass(frozen=True)
class Common:
    graders: Path | None
    policy: Path | None
    judge: str | None
    store: Path
    run: int | None
    kafka: str | None
    prefix: str
    json: bool

    def graders_path_if_any(self) -> Path | None:
        return self.graders or graders_here()

    def graders_path(self) -> Path:
        path = self.graders_path_if_any()
        if path is None:
            raise UserError(
                "There is no graders.yaml or graders.json here. "
                'Name one with --graders, or run "vetoline init".'
            )
        return path

    def policy_path(self) -> Path | None:
        return self.policy or policy_of(self.graders)

    def policy_for(self, new_graders: Path) -> Path | None:
        """The policy of another graders file. The present one serves if it has none of its own."""
        present = self.policy_path()
        if new_graders.resolve().parent == self.graders_path().resolve().parent:
            return present
        return new_policy_of(new_graders, present)

    def contract(self) -> "Contract":
        from ...streams.contract_files import load_contract

        policy = self.policy_path()
        try:
            return load_contract(self.graders_path(), policy, self.judge)
        except UserError as error:
            if self.graders and not self.policy and str(error).startswith(f"{policy}:"):
                raise UserError(f"{error} If another policy is meant, give --policy.") from None
            raise

    def store_option(self) -> str:
        """What a command that is suggested needs, to read this same store."""
        return f" --store {shlex.quote(str(self.store))}" * (self.store != Path(".vetoline"))

    def kafka_options(self) -> str:
        return f" --kafka {self.kafka}" + f" --prefix {self.prefix}" * (self.prefix != "vetoline")

    def cluster(self) -> "Cluster":
        from ...streams.kafka.cluster import Cluster

        if not self.kafka:
            raise UserError(
                'Name a broker with --kafka HOST:PORT; "vetoline kafka" starts a local one.'
            )
        return Cluster(self.kafka, self.prefix)

    def log(
        self, *, all_runs: bool = False, writing: bool = False
    ) -> AbstractAsyncContextManager["Log"]:
        """Kafka if a broker is named, and otherwise the store or archive."""
        from ...streams.opening import open_log

        place = self.cluster() if self.kafka else self.store
        return open_log(place, run=self.run, all_runs=all_runs, writing=writing)

    def with_log(self, use: Callable[["Log"], Awaitable[T]], **opening: bool) -> T:
        """Open the log as `log` does, and return what `use` makes of it."""
        import asyncio

        async def run() -> T:
            async with self.log(**opening) as log:
                return await use(log)

        return asyncio.run(run())


def common_options(*shown: str, without: str = "") -> Callable[[Callable[..., Any]], Any]:
    """Pass the command a `common`. It accepts them all, so that a script can give each command
    the same ones, and its help lists those that it uses. `without` is one that it defines itself.
    """
    names = [name for name in _OPTIONS if name != without]

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def with_common(*args: Any, **options: Any) -> Any:
            values = {name: options.pop(name) if name in names else None for name in _OPTIONS}
            source = click.get_current_context().get_parameter_source
            typed = {name for name in names if source(name) is ParameterSource.COMMANDLINE}
            if "kafka" in typed and "kafka" not in shown and "store" in shown:
                raise UserError('This command works on a store. For Kafka, use "vetoline send".')
            # What is typed wins over the environment.
            if "run" in shown and typed & {"store", "run"} and "kafka" not in typed:
                values["kafka"] = None
            return command(*args, common=Common(**values), **options)  # pyright: ignore[reportArgumentType]

        for name in reversed(names):
            envvar = f"VETOLINE_{name.upper()}"
            option = click.option(
                f"--{name}", envvar=envvar, hidden=name not in shown, **_OPTIONS[name]
            )
            option(with_common)
        return with_common

    return decorate


files_argument = click.argument("files", nargs=-1, required=True, type=_PATH, metavar="FILE...")
partitions_option = click.option(
    "--partitions",
    type=click.IntRange(1, 4096),
    metavar="N",
    envvar="VETOLINE_PARTITIONS",
    help="For topics that do not exist yet; it cannot change later.  [default: 8]",
)
