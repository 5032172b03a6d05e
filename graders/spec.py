"""The one description of a grader, as the log holds it.

A policy, a masker, a shadow run and a bundle need only this, and never the grader's code.
"""

from typing import Self

import msgspec

from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject, as_text
from ..schemas.records import Definition, Severity
from ..schemas.times import Timestamp

UNSUPPORTED_SLICE = "unsupported_slice"
NOT_APPLICABLE = "not_applicable"
AFTER_VETO = "after_veto"

# The settings that a `multi` has as a whole, and its parts do not.
NOT_FOR_PARTS = ("applies", "slices", "severity", "criterion")


class GraderSpec(msgspec.Struct, frozen=True, kw_only=True):
    """A stored format, so a new field needs a default. Secrets in it are masked."""

    name: str
    version: str
    # As a graders file would give them.
    settings: JsonObject
    # The templates through which it reads a case, by name.
    reads: dict[str, str]
    depends_on: JsonObject
    is_judge: bool
    labels: list[str]
    can_abstain: bool
    # The text of the files that must lie beside the graders file, by relative path.
    files: dict[str, str]
    # The settings of each scan in it: itself, or parts of a `multi`. Their findings are masked.
    scans: list[JsonObject]

    @property
    def severity(self) -> Severity:
        return self.settings["severity"]

    @property
    def owner(self) -> str | None:
        return self.settings.get("owner")

    @property
    def criterion(self) -> str | None:
        return self.settings.get("criterion")

    @property
    def outcomes(self) -> list[str]:
        """Every label and status that the grader can give."""
        found = [*self.labels, "pass", "fail", "error"]
        if self.can_abstain:
            found.append("abstain")
        if self.settings.get("slices"):
            found += "abstain", UNSUPPORTED_SLICE
        if "applies" in self.settings:
            found += "skipped", NOT_APPLICABLE
        if self.is_judge:
            found += "skipped", AFTER_VETO
        return list(dict.fromkeys(found))

    def to_definition(self, at: Timestamp) -> Definition:
        body = msgspec.structs.asdict(self)
        name, digest = body.pop("name"), body.pop("version")
        return Definition(kind="grader", name=name, digest=digest, body=body, at=at)

    @classmethod
    def from_definition(cls, logged: Definition) -> Self:
        try:
            body = logged.body if "is_judge" in logged.body else _from_format_1(logged.body)
            return msgspec.convert({**body, "name": logged.name, "version": logged.digest}, cls)
        except (KeyError, msgspec.ValidationError):
            raise UserError(
                "The log has a grader from a newer release. Upgrade vetoline."
            ) from None


def as_part(settings: JsonObject) -> JsonObject:
    return {key: value for key, value in settings.items() if key not in NOT_FOR_PARTS}


def _from_format_1(body: JsonObject) -> JsonObject:
    """Format 1 logged only the settings. The rest follows from the types that it had."""
    settings, scans = body["settings"], ("secret_scan", "pii_scan")
    labels = {
        "json_schema": ["valid", "invalid"],
        "pairwise": ["better", "tie", "worse"],
        **dict.fromkeys(scans, ["clean", "detected"]),
    }
    if "graders" in settings:
        settings = {**settings, "graders": {k: as_part(v) for k, v in settings["graders"].items()}}
    parts = settings.get("graders", {"": settings}).values()
    is_judge = any("model" in part or "embedding_model" in part for part in parts)
    return body | {
        "settings": settings,
        "is_judge": is_judge,
        "labels": [*map(as_text, settings.get("labels") or labels.get(settings["type"], []))],
        "can_abstain": is_judge or any(part["type"] == "numeric" for part in parts),
        "files": body["depends_on"]["code"] if settings["type"] == "python" else {},
        "scans": [part for part in parts if part["type"] in scans],
    }
