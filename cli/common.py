"""What a command's shared options mean: its files, its log, and where its result is shown.

Each method imports what is slow, so that a command loads only what it uses.
"""

import asyncio
import shlex
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, TypeVarTuple

from ..reporting.terminal import Progress
from ..schemas.errors import UserError
from ..schemas.times import Timestamp
from ..streams.contract_paths import graders_here, new_policy_of, policy_of
from .exits import DOES_NOT_HOLD, INCOMPLETE

if TYPE_CHECKING:
    from ..analytics.cache import OnProgress
    from ..analytics.candidate import Candidate
    from ..policy.contract import Contract
    from ..readers import Mapping
    from ..reporting.document import Document
    from ..reporting.emit import Destination
    from ..streams.kafka.cluster import Cluster
    from ..streams.log import Log

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_EXITS = {"pass": 0, "fail": DOES_NOT_HOLD, "incomplete": INCOMPLETE}


@dataclass(frozen=True)
class Common:
    graders: Path | None
    judge: str | None
    store: Path
    run: int | None
    prefix: str
    json: bool
    # Not every command has the rest.
    policy: Path | None = None
    kafka: str | None = None
    slice: dict[str, list[str]] | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None
    junit: Path | None = None
    markdown: Path | None = None
    html: Path | None = None
    output_column: str | None = None
    map: Sequence[str] = ()
    records: str | None = None
    encoding: str | None = None
    unit: str = "turn"

    def __post_init__(self) -> None:
        if self.since and self.until and self.since >= self.until:
            raise UserError(f"--since ({self.since}) must be before --until ({self.until}).")

    @cached_property
    def mapping(self) -> "Mapping":
        from ..readers import Mapping

        mapping = Mapping.parse(self.map, self.output_column)
        return replace(mapping, records=self.records, encoding=self.encoding, unit=self.unit)

    @property
    def candidate(self) -> "Candidate":
        from ..analytics.candidate import Candidate

        return Candidate(self.slice or {}, self.since, self.until)

    @property
    def destination(self) -> "Destination":
        from ..reporting.emit import Destination

        files = {"junit": self.junit, "markdown": self.markdown, "html": self.html}
        return Destination(self.json, {name: path for name, path in files.items() if path})

    def protect(self, *inputs: Path | None, out: Path | None = None) -> None:
        """Refuse to write a report over the graders, the policy or one of these."""
        self.destination.protect([self.graders_path_if_any(), self.policy_path(), *inputs], out)

    def show(self, result: Any, document: "Document | None" = None) -> NoReturn:
        """Show the result, and exit as its document's conditions say."""
        from ..reporting.emit import emit

        shown: Document = document or result.as_document()
        emit(result, shown, self.destination)
        sys.exit(_EXITS[shown.result])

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
        from ..streams.contract_files import load_contract

        policy = self.policy_path()
        try:
            return load_contract(self.graders_path(), policy, self.judge)
        except UserError as error:
            if self.graders and not self.policy and str(error).startswith(f"{policy}:"):
                raise UserError(f"{error} If another policy is meant, give --policy.") from None
            raise

    def store_option(self) -> str:
        """The `--store` to put in a suggested command, so that it reads this same store."""
        return f" --store {shlex.quote(str(self.store))}" * (self.store != Path(".vetoline"))

    def kafka_options(self) -> str:
        return f" --kafka {self.kafka}" + f" --prefix {self.prefix}" * (self.prefix != "vetoline")

    def cluster(self) -> "Cluster":
        from ..streams.kafka.cluster import Cluster

        if not self.kafka:
            raise UserError(
                'Name a broker with --kafka HOST:PORT; "vetoline kafka" starts a local one.'
            )
        return Cluster(self.kafka, self.prefix)

    def log(
        self, *, all_runs: bool = False, writing: bool = False
    ) -> AbstractAsyncContextManager["Log"]:
        """Kafka if a broker is named, and otherwise the store or archive."""
        from ..streams.opening import open_log

        place = self.cluster() if self.kafka else self.store
        return open_log(place, run=self.run, all_runs=all_runs, writing=writing)

    def with_log(self, use: Callable[["Log", *Ts], Awaitable[T]], *args: *Ts, **opening: bool) -> T:
        """Open the log as `log` does, and return `use(log, *args)`."""

        async def run() -> T:
            async with self.log(**opening) as log:
                return await use(log, *args)

        return asyncio.run(run())

    def ask(self, question: Callable[["Log", Path, "Candidate", "OnProgress"], Awaitable[T]]) -> T:
        """Ask the log's read model about the candidate, with progress while it catches up."""
        with Progress("Read") as progress:
            return self.with_log(question, self.store, self.candidate, progress.update)
