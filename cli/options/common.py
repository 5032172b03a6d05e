"""The options that commands have in common. Each also reads VETOLINE_<OPTION>."""

import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ...schemas.errors import UserError

if TYPE_CHECKING:
    from ...policy.contract import Contract
    from ...streams.kafka.cluster import Cluster
    from ...streams.log import Log

_PATH = click.Path(path_type=Path)
_SUFFIXES = (".json", ".yaml", ".yml")

_OPTIONS: dict[str, dict[str, Any]] = {
    "graders": {"type": _PATH, "metavar": "FILE", "help": "[default: graders.* here]"},
    "policy": {"type": _PATH, "metavar": "FILE", "help": "[default: policy.* here, if any]"},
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
        return self.graders or _found_here("graders")

    def graders_path(self) -> Path:
        path = self.graders_path_if_any()
        if path is None:
            raise UserError(
                "There is no graders.yaml or graders.json here. "
                'Name one with --graders, or run "vetoline init".'
            )
        return path

    def policy_path(self) -> Path | None:
        return self.policy or _found_here("policy")

    def contract(self) -> "Contract":
        from ...streams.contract_files import load_contract

        return load_contract(self.graders_path(), self.policy_path(), self.judge)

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

    @asynccontextmanager
    async def log(self, *, all_runs: bool = False, writing: bool = False) -> AsyncIterator["Log"]:
        """Kafka if a broker is named, and otherwise a run of the store or archive.

        For `writing` an archive is refused, and topics that a new release adds are created.
        """
        if self.kafka:
            from ...streams.kafka.log import KafkaLog
            from ...streams.kafka.topics import ensure_topics, read_layout

            cluster = self.cluster()
            layout = await read_layout(cluster)
            yield KafkaLog(cluster, await ensure_topics(cluster) if writing else layout)
            return
        from ...streams.archive.folder import is_archive
        from ...streams.embedded.store import FILE_NAME, Store, StoreLog

        if not writing and not (self.store / FILE_NAME).exists() and is_archive(self.store):
            from ...streams.archive.log import ArchiveLog
            from ...streams.archive.manifest import verified_manifest

            manifest = verified_manifest(self.store)
            has_runs = manifest.source.host == "store"
            run = self._run_among([run.number for run in manifest.runs]) if has_runs else None
            yield ArchiveLog(self.store, manifest, None if all_runs else run)
            return
        from ...streams.embedded.desk import expire_overrides

        with closing(Store(self.store)) as store:
            run = self._run_among([run.number for run in store.runs()])
            expire_overrides(store)
            yield StoreLog(store, None if all_runs else run)

    def _run_among(self, numbers: list[int]) -> int:
        if not numbers:
            raise UserError(f'{self.store} has no run yet. Make one with "vetoline grade FILE".')
        if self.run is not None and self.run not in numbers:
            raise UserError(f"{self.store} has no run {self.run}. Its latest is {numbers[-1]}.")
        return self.run or numbers[-1]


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


def _found_here(stem: str) -> Path | None:
    found = [
        path
        for path in sorted(Path().iterdir())
        if path.stem.lower() == stem and path.suffix.lower() in _SUFFIXES
    ]
    if len(found) > 1:
        raise UserError(f"Both {found[0]} and {found[1]} are here. Choose one with --{stem}.")
    return found[0] if found else None
