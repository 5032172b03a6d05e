"""Where Kafka is, how to log in, and what the topics are called."""

import os
import re
import ssl
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...schemas.errors import UserError, quoted
from ...schemas.topics import Topic

MESSAGE_BYTES_MAX = 16 * 1024 * 1024

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


class BrokerAway(UserError):
    """Kafka does not answer. A command reports this; a worker waits and tries again."""


@dataclass(frozen=True)
class Cluster:
    address: str
    prefix: str = "vetoline"
    # For a broker of our own making, to which the login in the environment does not apply.
    plaintext: bool = False

    def __post_init__(self) -> None:
        brokers = (re.fullmatch(r"[\w.:\[\]-]+:(\d{1,5})", one) for one in self.address.split(","))
        if not all(broker and int(broker[1]) < 65536 for broker in brokers):
            raise UserError("--kafka takes HOST:PORT, or several with commas between them.")
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", self.prefix):
            raise UserError(
                "--prefix may hold only letters, digits, dots, hyphens and underscores."
            )

    def name(self, topic: Topic) -> str:
        return f"{self.prefix}.{topic}"

    @property
    def client_settings(self) -> dict[str, Any]:
        """For any aiokafka client."""
        return {"bootstrap_servers": self.address.split(","), "client_id": "vetoline", **self.login}

    @cached_property
    def login(self) -> dict[str, Any]:
        """Read from the environment alone, so that no credential is in a command line or file."""
        if self.plaintext:
            return {"security_protocol": "PLAINTEXT"}
        username = _setting("USERNAME")
        # A password goes in clear only if the user asks for that by name.
        uses_tls = _setting("CA_FILE") or _setting("CERT_FILE")
        implied = "SASL_SSL" if username else "SSL" if uses_tls else "PLAINTEXT"
        protocol = _choice("SECURITY_PROTOCOL", _PROTOCOLS, implied)
        login: dict[str, Any] = {"security_protocol": protocol}
        if protocol.endswith("SSL"):
            login["ssl_context"] = _tls_context()
        if protocol.startswith("SASL"):
            if not (username and _setting("PASSWORD")):
                raise UserError("SASL needs VETOLINE_KAFKA_USERNAME and VETOLINE_KAFKA_PASSWORD.")
            login["sasl_mechanism"] = _choice("SASL_MECHANISM", _MECHANISMS, "PLAIN")
            login["sasl_plain_username"] = username
            login["sasl_plain_password"] = _setting("PASSWORD")
        return login

    def unreachable(self) -> BrokerAway:
        if self.login["security_protocol"] == "PLAINTEXT":
            cure = 'check the address, or start a local one with "vetoline kafka"'
        else:
            cure = "check the address, the certificates and the login in VETOLINE_KAFKA_*"
        return BrokerAway(f"No Kafka broker answers at {self.address}: {cure}.")


def from_newer_release(position: str) -> UserError:
    return UserError(f"The record at {position} is from a newer release. Upgrade vetoline here.")


def partition_of(case_key: str, partitions: int) -> int:
    """A case's partition. It is the same in every topic and release, so its records meet."""
    return int(case_key[:8], 16) % partitions


def _setting(name: str) -> str | None:
    return os.environ.get(f"VETOLINE_KAFKA_{name}") or None


def _choice(name: str, known: tuple[str, ...], default: str) -> str:
    value = (_setting(name) or default).upper()
    if value not in known:
        raise UserError(f"VETOLINE_KAFKA_{name} must be one of {quoted(known)}.")
    return value


def _tls_context() -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=_setting("CA_FILE"))
        if certificate := _setting("CERT_FILE"):
            # With none at all, OpenSSL would ask for it on the terminal.
            password = _setting("KEY_PASSWORD") or ""
            context.load_cert_chain(certificate, _setting("KEY_FILE"), password)
    except OSError as error:
        raise UserError(
            "A file in VETOLINE_KAFKA_CA_FILE, _CERT_FILE or _KEY_FILE is missing, is not PEM, or "
            f"needs VETOLINE_KAFKA_KEY_PASSWORD: {error.strerror or error}."
        ) from None
    return context
