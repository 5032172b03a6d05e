"""Policies and graders as the log has them. Nothing in a logged definition is ever run."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

import msgspec

from ..graders.base import AnyGrader, Check, Grader, Judge, Settings
from ..graders.config import SettingError, read_document
from ..graders.registry import TYPES, grader_class
from ..graders.view import View
from ..policy.contract import Contract
from ..policy.policy import Policy
from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject, as_text, digest
from ..schemas.records import Definition
from ..schemas.topics import Topic
from ..streams.contract_files import load_contract, policy_file
from ..streams.log import Log, records_of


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
        raise _newer("policy") from None
    return LoggedPolicies(sound, altered)


async def shadow_contract(
    log: Log, policy: Path, graders: Path | None, judge_model: str | None
) -> Contract:
    """Over these graders or else the logged ones, which are part of a policy's digest."""
    if graders:
        return load_contract(graders, policy, judge_model)
    return logged_contract(await records_of(log, Topic.POLICIES), policy)


def logged_contract(definitions: Sequence[Definition], policy: Path) -> Contract:
    """This policy file over the logged graders. It can decide, but not grade."""
    graders = logged_graders(definitions)
    try:
        return Contract(graders, policy_file(read_document(policy), policy.parent))
    except SettingError as error:
        is_about_graders = "no grader is named" in str(error)
        cure = " Those are the logged ones; name others with --graders." if is_about_graders else ""
        raise UserError(f"{policy}: {error}{cure}") from None


def logged_graders(definitions: Sequence[Definition]) -> list[AnyGrader]:
    """Stand-ins for the graders of the last policy: enough to check a policy file against."""
    policy = next((one for one in reversed(definitions) if one.kind == "policy"), None)
    latest = {one.name: one for one in definitions if one.kind == "grader"}
    names = policy.body["rules"]["severities"] if policy else ()
    if not names or any(name not in latest for name in names):
        raise UserError("The log does not hold its graders. Name their file with --graders.")
    return [_stand_in(latest[name]) for name in names]


class _LoggedCheck(Check[Settings]):
    def observe(self, view: View) -> NoReturn:
        raise TypeError("a logged grader is never run")


class _LoggedJudge(Judge[Settings]):
    def ask(self, view: View) -> NoReturn:
        raise TypeError("a logged grader is never run")


def _stand_in(logged: Definition) -> AnyGrader:
    given = logged.body["settings"]
    kinds = [_class_of(part) for part in given.get("graders", {"": given}).values()]
    common = {key: given[key] for key in ("type", "severity", "owner", "slices") if key in given}
    settings = Settings(name=logged.name, **common)
    is_judge = any(issubclass(kind, Judge) for kind in kinds)
    grader = (_LoggedJudge if is_judge else _LoggedCheck)(settings, Path())
    # Put in afterwards, so that the condition is not compiled.
    grader.settings = msgspec.structs.replace(settings, applies=given.get("applies"))
    grader.version = logged.digest
    grader.labels = [as_text(label) for label in given.get("labels") or _class_of(given).labels]
    grader.can_abstain = any(kind.can_abstain for kind in kinds)
    return grader


def _class_of(settings: JsonObject) -> type[Grader[Settings]]:
    if settings["type"] not in TYPES:
        raise _newer("grader")
    return grader_class(settings["type"], settings.get("evaluation_metric"))


def _newer(kind: str) -> UserError:
    return UserError(f"The log has a {kind} from a newer release. Upgrade vetoline.")
