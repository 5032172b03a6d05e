"""Says why a broker refused, or could not be reached, which aiokafka mostly does not."""

import asyncio
import ssl
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from ...schemas.errors import UserError
from .cluster import Cluster

_TIMEOUT_S = 5
_TOKEN_REFUSED = (
    "refused the token: check VETOLINE_KAFKA_SCOPE and _SASL_EXTENSIONS or, on AWS, the region "
    "and the right kafka-cluster:Connect"
)


class UnsupportedCompression(errors.BrokerResponseError):
    errno, message = 76, "UNSUPPORTED_COMPRESSION_TYPE"


class InvalidRecord(errors.BrokerResponseError):
    errno, message = 87, "INVALID_RECORD"


# aiokafka would report both as an unknown error.
errors.kafka_errors |= {kind.errno: kind for kind in (UnsupportedCompression, InvalidRecord)}


def words_of(error: type, message: str | None = None) -> str:
    """The broker's own name for an error, and what it added."""
    name = getattr(error, "message", None) or error.__name__
    return f'{name}: "{message.rstrip(".")}"' if message else name


async def why_not_connected(cluster: Cluster) -> UserError:
    """Connects once more, by hand. No message quotes the broker, which may quote the login."""
    if tokens := cluster.login.get("sasl_oauth_token_provider"):
        try:
            await tokens.token()
        except errors.KafkaError as problem:
            return UserError(f"There is no token for Kafka: {problem.args[0]}.")
    for host, port, _ in collect_hosts(cluster.address.split(","), randomize=False):
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                connection = await create_conn(host, port, **cluster.login)
        except (errors.KafkaError, OSError, ValueError) as error:
            if cause := _cause(error, cluster):
                return UserError(f"Kafka at {host}:{port} {cause}.")
        else:
            if await _hangs_up(connection):
                cure = (
                    "If it wants a login, set VETOLINE_KAFKA_USERNAME and VETOLINE_KAFKA_PASSWORD"
                )
                return UserError(
                    f"Kafka at {host}:{port} {_TOKEN_REFUSED}."
                    if tokens
                    else f"Kafka at {host}:{port} answers, but then closes the connection. {cure}."
                )
    return cluster.unreachable()


async def _hangs_up(connection: Any) -> bool:
    """A broker tells anyone its versions. Without a login or a good token, it says no more."""
    try:
        answer = await asyncio.wait_for(connection.send(MetadataRequest([])), _TIMEOUT_S)
        return not answer.brokers
    except (errors.KafkaError, TimeoutError) as error:
        return not isinstance(error, TimeoutError)
    finally:
        connection.close()


def _cause(error: Exception, cluster: Cluster) -> str | None:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"has a certificate that is not trusted ({error.verify_message.rstrip('.')}): "
                "name its authority in VETOLINE_KAFKA_CA_FILE, and use a host name that it lists"
            )
        case errors.SaslAuthenticationFailed() if "sasl_oauth_token_provider" in cluster.login:
            return _TOKEN_REFUSED
        case errors.SaslAuthenticationFailed():
            return "refused the login: check VETOLINE_KAFKA_USERNAME and VETOLINE_KAFKA_PASSWORD"
        case errors.UnsupportedSaslMechanismError():
            mechanism = cluster.login["sasl_mechanism"]
            return f"does not take {mechanism}: set VETOLINE_KAFKA_SASL_MECHANISM to one it does"
        case errors.IllegalSaslStateError():
            return "takes no SASL login there: unset VETOLINE_KAFKA_USERNAME, or use another port"
        case errors.KafkaConnectionError() | ConnectionResetError() | ssl.SSLError():
            return (
                f"closed a {cluster.login['security_protocol']} connection: check "
                "VETOLINE_KAFKA_SECURITY_PROTOCOL and, if it wants a client certificate, "
                "VETOLINE_KAFKA_CERT_FILE"
            )
    return None
