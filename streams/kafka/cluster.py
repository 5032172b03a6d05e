"""Where Kafka is, how to log in, and what the topics are called."""

import asyncio
import os
import re
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from ...schemas.errors import UserError, quoted
from ...schemas.topics import Topic

MESSAGE_BYTES_MAX = 16 * 1024 * 1024

_REQUEST_BYTES_MIN = 100_000
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
T = TypeVar("T")

_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM")


class BrokerAway(UserError):
    """Kafka does not answer. A command reports this; a worker waits and tries again."""


async def once_reachable(read: Callable[[], Awaitable[T]]) -> T:
    """How a worker reads: it waits out an outage, however long."""
    while True:
        try:
            return await read()
        except BrokerAway:
            await asyncio.sleep(1)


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
        default = "OAUTHBEARER" if _setting("TOKEN_URL") else "PLAIN"
        mechanism = _choice("SASL_MECHANISM", _MECHANISMS, default)
        # A password or token goes in clear only if the user asks for that by name.
        uses_sasl = _setting("USERNAME") or mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")
        uses_tls = _setting("CA_FILE") or _setting("CERT_FILE")
        implied = "SASL_SSL" if uses_sasl else "SSL" if uses_tls else "PLAINTEXT"
        protocol = _choice("SECURITY_PROTOCOL", _PROTOCOLS, implied)
        login: dict[str, Any] = {"security_protocol": protocol}
        if protocol.endswith("SSL"):
            login["ssl_context"] = _tls_context()
        if protocol.startswith("SASL"):
            login |= _sasl(mechanism, self.address)
        return login

    @cached_property
    def request_bytes_max(self) -> int | None:
        """For a cluster that hangs up on a larger request, and so never says what is wrong."""
        given = None if self.plaintext else _setting("REQUEST_BYTES_MAX")
        if given and not (given.isdecimal() and int(given) >= _REQUEST_BYTES_MIN):
            raise UserError(
                f"VETOLINE_KAFKA_REQUEST_BYTES_MAX must be a number, at least {_REQUEST_BYTES_MIN}."
            )
        return int(given) if given else None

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


def _sasl(mechanism: str, address: str) -> dict[str, Any]:
    username, password = _setting("USERNAME"), _setting("PASSWORD")
    if mechanism != "AWS_MSK_IAM" and not (username and password):
        raise UserError("SASL needs VETOLINE_KAFKA_USERNAME and VETOLINE_KAFKA_PASSWORD.")
    if mechanism not in ("OAUTHBEARER", "AWS_MSK_IAM"):
        login = {"sasl_plain_username": username, "sasl_plain_password": password}
        return {"sasl_mechanism": mechanism, **login}
    # Every command imports this module, and few need an HTTP client.
    from .tokens import Tokens, aws_iam, client_credentials

    if mechanism == "AWS_MSK_IAM":
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        tokens = Tokens(aws_iam(address, region))
    else:
        url, scope = _setting("TOKEN_URL") or "", _setting("SCOPE")
        tokens = Tokens(
            client_credentials(url, username or "", password or "", scope), _extensions()
        )
    return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}


def _extensions() -> dict[str, str]:
    given = _setting("SASL_EXTENSIONS")
    pairs = [pair.strip().partition("=") for pair in given.split(",")] if given else []
    if not all(name.isalpha() and value for name, _, value in pairs):
        raise UserError("VETOLINE_KAFKA_SASL_EXTENSIONS takes NAME=VALUE, with commas between.")
    return {name: value for name, _, value in pairs}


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
