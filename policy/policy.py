"""A policy in use: its rules, under the digest by which decisions name them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec

from ..schemas.jsontext import JsonObject, digest
from ..schemas.records import Definition, Flaw, Grade, PolicyRef
from .precedence import Verdict, is_unreported, judge_grades
from .rules import Rules

_VERDICTS_MAX = 10_000


class Policy:
    """`owners` gives each grader's owner. It addresses reviews and shapes no decision."""

    def __init__(self, policy_id: str, rules: Rules, owners: Mapping[str, str]) -> None:
        self.id = policy_id
        self.rules = rules
        self.owners = dict(owners)
        self._verdicts: dict[object, Verdict] = {}

    @classmethod
    def from_definition(cls, logged: Definition) -> "Policy":
        rules = msgspec.convert(_explicit(logged.body["rules"]), Rules)
        policy = cls(logged.name, rules, logged.body["owners"])
        policy.ref = PolicyRef(logged.name, logged.digest)
        return policy

    @cached_property
    def ref(self) -> PolicyRef:
        return PolicyRef(self.id, digest(msgspec.to_builtins(self.rules))[:16])

    def verdict(
        self, grades: Sequence[Grade], empty_output: bool, flaws: Sequence[Flaw]
    ) -> Verdict:
        # Cases differ in their evidence, but their outcomes come in few combinations.
        key = (
            empty_output,
            *flaws,
            *[(g.grader, g.version, g.status, g.label or is_unreported(g)) for g in grades],
        )
        verdict = self._verdicts.get(key)
        if verdict is None:
            if len(self._verdicts) == _VERDICTS_MAX:
                self._verdicts.clear()
            verdict = self._verdicts[key] = judge_grades(self.rules, grades, empty_output, flaws)
        return verdict

    def vetoes(self, checks: Sequence[Grade]) -> bool:
        """Whether these grades veto a case, whatever the other graders say."""
        return self.verdict(checks, empty_output=False, flaws=()).vetoed


def _explicit(rules: JsonObject) -> JsonObject:
    """Write out what format 1 left unsaid, so that its decisions replay as they were made."""
    criteria = rules.get("criteria", {})
    return rules | {"criteria": {n: {"onDispute": "overrule"} | c for n, c in criteria.items()}}
