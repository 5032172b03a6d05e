"""The sink types. A new one is a module and a line here; it is imported only when used."""

from importlib import import_module
from typing import Any

from .base import Sink

TYPES = {
    "webhook": "webhook:Webhook",
    "slack": "slack:Slack",
    "otlp": "otlp:Otlp",
    "label_studio": "label_studio:LabelStudio",
    "json_topics": "json_topics:JsonTopics",
}


def sink_class(type_name: str) -> type[Sink[Any]]:
    module, _, name = TYPES[type_name].partition(":")
    return getattr(import_module(f".{module}", __package__), name)
