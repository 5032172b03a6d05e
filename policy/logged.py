"""Policies and graders as the log has them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from ..graders.spec import GraderSpec
from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject, digest
from ..schemas.records import Definition
from .policy import Policy


class LoggedPolicies(NamedTuple):
    by_digest: dict[str, Policy]
    # The digests under which a body is logged that does not have that digest.
    altered: set[str]


def logged_policies(definitions: Iterable[Definition]) -> LoggedPolicies:
    policies = [one for one in definitions if one.kind == "policy"]
    altered = {one.digest for one in policies if digest(one.body.get("rules"))[:16] != one.digest}
    try:
        sound = {p.digest: Policy.from_definition(p) for p in policies if p.digest not in altered}
    except (KeyError, msgspec.ValidationError):
        raise UserError("The log has a policy from a newer release. Upgrade vetoline.") from None
    return LoggedPolicies(sound, altered)


def logged_graders(definitions: Sequence[Definition]) -> list[GraderSpec]:
    """The graders of the policy that was logged last."""
    policy = next((one for one in reversed(definitions) if one.kind == "policy"), None)
    latest = {one.name: one for one in definitions if one.kind == "grader"}
    names = policy.body["rules"]["severities"] if policy else ()
    if not names or any(name not in latest for name in names):
        raise UserError("The log does not hold its graders. Name their file with --graders.")
    return [GraderSpec.from_definition(latest[name]) for name in names]


def logged_file(logged: Definition) -> JsonObject:
    """A logged policy's file, naming its optional graders. Format 1 only left them out."""
    rules = logged.body["rules"]
    counting = (name for name, severity in rules["severities"].items() if severity != "info")
    optional = [name for name in counting if name not in rules["required"]]
    return logged.body["file"] | ({"optionalGraders": optional} if optional else {})
