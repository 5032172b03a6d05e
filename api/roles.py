"""The roles that a worker can take. A new one is a line here; it is imported only when used."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

ROLES = {
    "intake": "vetoline.streams.kafka.roles.intake:Intake",
    "assembler": "vetoline.streams.kafka.roles.assembler:AssemblerRole",
    "checks": "vetoline.streams.kafka.roles.checks:Checks",
    "judges": "vetoline.streams.kafka.roles.judges:Judges",
    "resolver": "vetoline.streams.kafka.roles.resolver:ResolverRole",
    "monitor": "vetoline.quality.monitor.role:Monitor",
    "sinks": "vetoline.review.sinks.role:SinkRole",
}


def role_classes(names: Sequence[str]) -> list[type[Any]]:
    return [resolve_name(ROLES[name]) for name in names]
