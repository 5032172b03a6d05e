"""Says why a broker could not be reached. aiokafka reports every cause as the same error."""

import asyncio
import ssl

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn

from ...schemas.errors import UserError
from .cluster import Cluster

_TIMEOUT_S = 5


async def why_not_connected(cluster: Cluster) -> UserError:
    """Connects once more, by hand. No message quotes the broker, which may quote the login."""
    for host, port, _ in collect_hosts(cluster.address.split(","), randomize=False):
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                (await create_conn(host, port, **cluster.login)).close()
        except (errors.KafkaError, OSError, ValueError) as error:
            if cause := _cause(error, cluster):
                return UserError(f"Kafka at {host}:{port} {cause}.")
        else:
            # A port that wants a login still tells anyone its versions, and then hangs up.
            if "sasl_mechanism" not in cluster.login:
                return UserError(
                    f"Kafka at {host}:{port} answers, but then closes the connection. If it "
                    "wants a login, set VETOLINE_KAFKA_USERNAME and VETOLINE_KAFKA_PASSWORD."
                )
    return cluster.unreachable()


def _cause(error: Exception, cluster: Cluster) -> str | None:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"has a certificate that is not trusted ({error.verify_message.rstrip('.')}): "
                "name its authority in VETOLINE_KAFKA_CA_FILE, and use a host name that it lists"
            )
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
