"""Builds the sinks that a sinks file defines."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from msgspec.structs import asdict

from ...graders.config import SettingError, convert, read_document
from ...graders.judges.remote import VARIABLE
from ...graders.masking import Masker
from ...policy.file import PolicyFile
from ...policy.routes import AUDIT, FEEDBACK
from ...schemas.errors import UserError, did_you_mean, quoted
from ...schemas.jsontext import Json
from ...schemas.topics import Topic
from .base import FEEDS, Sink, SinkSettings

# Each is imported only when it is used.
TYPES = {
    "webhook": "vetoline.review.sinks.webhook:Webhook",
    "slack": "vetoline.review.sinks.slack:Slack",
    "otlp": "vetoline.review.sinks.otlp:Otlp",
    "langfuse": "vetoline.review.sinks.langfuse:Langfuse",
    "label_studio": "vetoline.review.sinks.label_studio:LabelStudio",
    "json_topics": "vetoline.review.sinks.json_topics:JsonTopics",
}

_DEFAULT_ROUTES = ("vetoes", "uncertain", "incomplete", "disagreements", AUDIT, FEEDBACK)
# It becomes part of a consumer group's name.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def load_sinks(path: Path, policy: PolicyFile | None = None) -> list[Sink[Any]]:
    """Given the policy, a route that it can never use is an error."""
    sinks: dict[str, Sink[Any]] = {}
    try:
        for place, entry in _listed(read_document(path)).items():
            try:
                sink = build_sink(entry)
                if sink.name in sinks:
                    raise SettingError("name", f'"{sink.name}" is used twice. Rename one.')
                _check_audit_stands_alone([sink, *sinks.values()])
                if policy:
                    _check_routes(sink.routes, _routes_of(policy))
            except SettingError as error:
                raise error.under(place) from None
            sinks[sink.name] = sink
    except SettingError as error:
        raise UserError(Masker().text(f"{path}: {error}")) from None
    return list(sinks.values())


def build_sink(entry: Json) -> Sink[Any]:
    if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
        raise SettingError("", f'expected an object with "type", one of {quoted(TYPES)}.')
    type_name = entry["type"].strip().lower()
    if type_name not in TYPES:
        near = did_you_mean(type_name, TYPES)
        raise SettingError("type", f"it is not known.{near} Use one of {quoted(TYPES)}.")
    kind: type[Sink[Any]] = resolve_name(TYPES[type_name])
    settings = convert({**entry, "type": type_name}, kind.settings_type)
    if not _NAME.fullmatch(settings.name):
        raise SettingError("name", "use up to 64 letters, digits, hyphens and underscores.")
    _check_variables(settings)
    sink = kind(settings)
    if not sink.topics:
        keys = [key for key in FEEDS if hasattr(settings, key)]
        raise SettingError("", f"it would be sent nothing. Set one of {quoted(keys)}.")
    return sink


def _check_variables(settings: SinkSettings) -> None:
    """A secret that is put where its variable's name belongs would be quoted in messages."""
    for key, name in asdict(settings).items():
        if key.endswith("_env") and name is not None and not VARIABLE.fullmatch(name):
            raise SettingError(
                key, "expected the name of an environment variable, in capitals, not its value."
            )


def _listed(document: Json) -> dict[str, Json]:
    """The entries, by their place in the file."""
    match document:
        case [_, *_]:
            return {f"[{index}]": entry for index, entry in enumerate(document)}
        case {"sinks": [_, *_] as entries, **others}:
            if unknown := sorted(others.keys() - {"$schema"}):
                raise SettingError("", f'"{unknown[0]}" is not a key here. Put it in a sink.')
            return {f"sinks[{index}]": entry for index, entry in enumerate(entries)}
    raise SettingError("", 'expected a list of one or more sinks, alone or under "sinks".')


def _check_audit_stands_alone(sinks: Sequence[Sink[Any]]) -> None:
    """Refuse the first sink if, with others in its channel, it would unblind the audit."""
    place = sinks[0].place
    together = [sink for sink in sinks if place is not None and sink.place == place]
    routes = {route for sink in together for route in sink.routes}
    if AUDIT in routes and (len(routes) > 1 or any(Topic.ALERTS in s.topics for s in together)):
        raise SettingError(
            "routes",
            f'beside "{AUDIT}", other routes and alerts would show its readers the verdicts. '
            "Give the audit a sink of its own, which goes to another channel or project.",
        )


def _routes_of(policy: PolicyFile) -> list[str]:
    named = (rule.route for rule in (*policy.vetoes, *policy.review_rules, *policy.routes))
    return list(dict.fromkeys([*_DEFAULT_ROUTES, *filter(None, named)]))


def _check_routes(routes: Collection[str], known: Collection[str]) -> None:
    for index, route in enumerate(routes):
        if route not in known:
            raise SettingError(
                f"routes[{index}]",
                f'the policy has no route "{route}".{did_you_mean(route, known)} '
                f"Its routes are {quoted(known)}.",
            )
