"""The admin client: it outlasts a failover, and creates topics within a cluster's limits."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import wraps
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from ...schemas.errors import UserError
from .refusals import words_of

log = logging.getLogger(__name__)

_FAILOVER_S = 30
_REPLICAS = 3
_MIB = 1024 * 1024
# Managed clusters forbid or cap these, and none of them decides which records are kept.
_NEGOTIABLE = ("max.message.bytes", "segment.ms", "min.insync.replicas", "message.timestamp.type")
_DISLIKED = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)
_DENIED = (errors.TopicAuthorizationFailedError, errors.ClusterAuthorizationFailedError)


def _retried(call: Callable[..., Awaitable[Any]]) -> Any:
    """The whole call is made again, since the broker that should answer it may have changed."""

    @wraps(call)
    async def retried(admin: "Admin", *args: Any, **kwargs: Any) -> Any:
        deadline = time.monotonic() + _FAILOVER_S
        while True:
            try:
                return await call(admin, *args, **kwargs)
            except errors.KafkaError as error:
                may_pass = error.retriable and time.monotonic() < deadline
                if not (may_pass and await admin._client.force_metadata_update()):
                    raise
            await asyncio.sleep(0.1)

    return retried


class Admin(AIOKafkaAdminClient):
    _get_cluster_metadata = _retried(AIOKafkaAdminClient._get_cluster_metadata)
    describe_configs = _retried(AIOKafkaAdminClient.describe_configs)
    describe_consumer_groups = _retried(AIOKafkaAdminClient.describe_consumer_groups)
    list_consumer_groups = _retried(AIOKafkaAdminClient.list_consumer_groups)
    list_consumer_group_offsets = _retried(AIOKafkaAdminClient.list_consumer_group_offsets)

    @_retried
    async def _send_to_controller(self, request: Any) -> Any:
        controller = self._client.cluster.controller
        return await self._send_request(request, controller and controller.nodeId)

    async def _send_request(self, request: Any, node_id: int | None = None) -> Any:
        """aiokafka would take a coordinator that is still loading for a group with no offsets."""
        response = await super()._send_request(request, node_id)
        if code := getattr(response, "error_code", 0):
            raise errors.for_code(code)()
        return response

    async def create(self, topics: Mapping[str, tuple[int, dict[str, str]]]) -> None:
        """Each name has its partition count and its settings."""
        # Kafka lists only the live brokers, but gives replicas to one that is down as well.
        replicas, changes = _REPLICAS, {}
        while refusal := await self._refusal(topics, replicas, changes):
            name, error, words = refusal
            if error is errors.InvalidReplicationFactorError and replicas == _REPLICAS:
                replicas = await self._all_brokers(name, words)
            elif error in _DISLIKED and (
                change := _concession(_settings(topics[name][1], replicas, changes), words)
            ):
                changes |= change
                ((key, value),) = change.items()
                instead = f"{key}={value}" if value else f"the cluster's own {key}"
                log.warning("Kafka refused to create %s (%s); trying %s.", name, words, instead)
            else:
                cure = "Grant the right to create topics, or have" if error in _DENIED else "Have"
                raise UserError(
                    f"Kafka refused to create {name} ({words}). "
                    f"{cure} them created from the table in docs/operations.md."
                )

    async def _refusal(
        self,
        topics: Mapping[str, tuple[int, dict[str, str]]],
        replicas: int,
        changes: Mapping[str, str],
    ) -> tuple[str, type, str] | None:
        """Creates those that are missing. Returns the first refusal's topic, error and words."""
        response: Any = await self.create_topics(
            [
                NewTopic(name, partitions, replicas, None, _settings(settings, replicas, changes))
                for name, (partitions, settings) in topics.items()
            ]
        )
        for name, code, *message in response.topic_errors:
            error = errors.for_code(code)
            if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                return name, error, words_of(error, *message)
        return None

    async def _all_brokers(self, name: str, words: str) -> int:
        """How many a small cluster has. It must not be a larger one with some of them down."""
        live = {broker["node_id"] for broker in (await self.describe_cluster())["brokers"]}
        partitions = (one for topic in await self.describe_topics() for one in topic["partitions"])
        down = {broker for one in partitions for broker in one["replicas"]} - live
        if down or len(live) >= _REPLICAS or len(live) == 2 < len(self._client.hosts):
            raise UserError(
                f"Kafka refused {_REPLICAS} replicas for {name} ({words}). Start the brokers that "
                "are down, or have the topics created from the table in docs/operations.md."
            )
        if len(live) > 1:
            log.warning("The cluster has two brokers, so a write may be on only one of them.")
        return len(live)


def _settings(own: dict[str, str], replicas: int, changes: Mapping[str, str]) -> dict[str, str]:
    wanted = own | {"min.insync.replicas": str(max(1, replicas - 1))}
    return {key: value for key in wanted if (value := changes.get(key, wanted[key]))}


def _concession(settings: Mapping[str, str], words: str) -> dict[str, str] | None:
    """The next change to try. An empty value leaves that setting to the cluster."""
    named = [key for key in settings if key in words]
    key = next((key for key in _NEGOTIABLE if key in (named or settings)), None)
    if key == "max.message.bytes" and int(settings[key]) > _MIB:
        return {key: str(int(settings[key]) // 2)}
    return {key: ""} if key else None
