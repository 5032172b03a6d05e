"""A real Apache Kafka on loopback, for trying things and for tests. Maven fetches it once."""

import asyncio
import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from ...schemas.errors import UserError
from ..private_files import make_state_folder
from .cluster import Cluster
from .topics import admin_client

VERSION = "4.1.1"

# Kafka's own POM has no logging backend, and without one a failed start says nothing.
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_CLUSTER_ID = "dmV0b2xpbmUtbG9jYWwtMQ"
_START_TIMEOUT_S = 120
_STOP_TIMEOUT_S = 30


class LocalKafka:
    """`properties` add to or replace the broker's settings; `format_options` are for its disk."""

    def __init__(
        self,
        folder: Path,
        port: int,
        properties: Mapping[str, str] = {},
        format_options: Sequence[str] = (),
    ) -> None:
        self.folder = folder.resolve()
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.log_path = self.folder / "broker.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._properties = properties
        self._format_options = format_options

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()

    async def start(self) -> None:
        """Returns once the broker answers. Its data in `folder` outlives it."""
        if missing := missing_program():
            raise UserError(f"A local Kafka needs {missing}, which is not on the PATH. Install it.")
        _require_free(self.port)
        java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{_fetched_jars()}/*"]
        settings = self._write_settings()
        with self.log_path.open("wb") as output:
            if not (self.folder / "data" / "meta.properties").exists():
                tool = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", settings]
                tool += self._format_options
                if subprocess.run(
                    [*java, *tool], cwd=self.folder, stdout=output, stderr=output
                ).returncode:
                    raise self._failed()
            quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
            self.process = subprocess.Popen(
                [*java, quiet, "kafka.Kafka", settings],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            async with asyncio.timeout(_START_TIMEOUT_S):
                while not await self._answers():
                    if self.process.poll() is not None:
                        raise self._failed()
                    await asyncio.sleep(0.2)
        except BaseException as error:
            self.stop()
            raise (self._failed() if isinstance(error, TimeoutError) else error) from None

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(_STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
            self.process = None

    async def _answers(self) -> bool:
        try:
            # First by hand, since aiokafka logs an error for each connection that is refused.
            socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
            async with admin_client(Cluster(self.address, plaintext=True)) as admin:
                return bool((await admin.describe_cluster())["brokers"])
        except (OSError, UserError):
            return False

    def _write_settings(self) -> str:
        controller = f"127.0.0.1:{free_port()}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": f"PLAINTEXT://{self.address}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            # Relative, because a properties file cannot hold every path.
            "log.dirs": "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": "1",
            "offsets.topic.num.partitions": "1",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "transaction.state.log.num.partitions": "1",
            "group.initial.rebalance.delay.ms": "0",
            "log.cleaner.dedupe.buffer.size": "8388608",
            **self._properties,
        }
        if "CONTROLLER" not in settings["listeners"]:
            settings["listeners"] += f",CONTROLLER://{controller}"
        make_state_folder(self.folder)
        path = self.folder / "server.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return path.name

    def _failed(self) -> UserError:
        output = self.log_path.read_text(errors="replace")
        if "UnsupportedClassVersionError" in output:
            return UserError("A local Kafka needs Java 17 or later. Install it.")
        return UserError(f"The local Kafka did not start. Its log is {self.log_path}.")


def missing_program() -> str | None:
    if not shutil.which("java"):
        return "Java (17 or later)"
    return None if _jars_folder().is_dir() or shutil.which("mvn") else "Maven"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UserError(
            f"Port {port} cannot be used ({reason}). Choose another with --port."
        ) from None


def _jars_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "vetoline" / f"kafka-{VERSION}"


def _fetched_jars() -> Path:
    jars = _jars_folder()
    if not jars.is_dir():
        jars.parent.mkdir(parents=True, exist_ok=True)
        # Two Mavens at once can damage the repository that they share.
        with (jars.parent / "fetching.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not jars.is_dir():
                _fetch(jars)
    return jars


def _fetch(jars: Path) -> None:
    # Renamed into place when whole, so an interrupted download leaves nothing to trip over.
    with tempfile.TemporaryDirectory(dir=jars.parent) as scratch:
        Path(scratch, "pom.xml").write_text(_POM)
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        maven = subprocess.run(["mvn", "-q", "-B", *goal], cwd=scratch, capture_output=True)
        if maven.returncode:
            said = (maven.stdout + maven.stderr).decode(errors="replace").strip().partition("\n")[0]
            raise UserError(f"Maven could not fetch Apache Kafka {VERSION}: {said}")
        Path(scratch, "jars").rename(jars)
