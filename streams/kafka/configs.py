"""Reads and changes the settings of topics that exist."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.protocol.admin import AlterConfigsRequest

from ...schemas.errors import UserError
from ...schemas.topics import Topic
from .cluster import Cluster
from .topics import admin_client

FOREVER = -1
# Kafka's ConfigSource.DYNAMIC_TOPIC_CONFIG.
_SET_ON_THE_TOPIC = 1
_TOPIC = ConfigResourceType.TOPIC


class TopicConfig(NamedTuple):
    values: dict[str, str]
    # Those that are set on the topic, and not taken from the broker's defaults.
    own: dict[str, str]


async def configs_of(cluster: Cluster, topics: Iterable[Topic]) -> dict[Topic, TopicConfig | None]:
    """None where this login may not read them."""
    names = {cluster.name(topic): topic for topic in topics}
    async with admin_client(cluster) as admin:
        responses: Any = await admin.describe_configs([ConfigResource(_TOPIC, n) for n in names])
    found = {
        name: TopicConfig(
            {key: value for key, value, *_ in entries},
            {key: value for key, value, _, source, *_ in entries if source == _SET_ON_THE_TOPIC},
        )
        for response in responses
        for *_, name, entries in response.resources
        if entries
    }
    return {topic: found.get(name) for name, topic in names.items()}


async def set_configs(cluster: Cluster, configs: Mapping[Topic, Mapping[str, str]]) -> None:
    """Replace each topic's own settings. If the cluster would refuse one, none is changed."""
    named = {cluster.name(topic): dict(settings) for topic, settings in configs.items()}
    async with admin_client(cluster) as admin:
        # A managed cluster may keep these to itself, and retention works without them.
        for key in ("segment.ms", "message.timestamp.type"):
            for name in await _refusals(admin, named, only_validate=True):
                named[name].pop(key, None)
        for only_validate in (True, False):
            for name, reason in (await _refusals(admin, named, only_validate)).items():
                done = "Nothing was changed" if only_validate else "Run this again"
                raise UserError(f"Kafka refused the settings of {name}: {reason}. {done}.")


async def _refusals(
    admin: AIOKafkaAdminClient, named: Mapping[str, Mapping[str, str]], only_validate: bool
) -> dict[str, str]:
    resources: Any = [(_TOPIC, name, list(settings.items())) for name, settings in named.items()]
    # aiokafka's own method can neither validate nor report a refusal.
    response: Any = await admin._send_request(AlterConfigsRequest(resources, only_validate))
    return {
        name: (message or errors.for_code(code).__name__).rstrip(".")
        for code, message, _, name in response.resources
        if code
    }
