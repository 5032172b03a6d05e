"""The keys of a policy file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..schemas.records import Priority

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0)]
Name = Annotated[str, Meta(min_length=1)]


class Section(Struct, frozen=True, forbid_unknown_fields=True, rename="camel", omit_defaults=True):
    """Defaults are left out when a section is written, so a new key changes no old digest."""


class GraderRule(Section, frozen=True):
    grader: str
    # A label or a status.
    when: str
    reason: Name | None = None
    route: Name | None = None


class RouteRule(Section, frozen=True):
    """Also sends a decision to `route`, if it has one of the reasons and is in the slices."""

    route: Name
    reasons: list[str] = []
    slices: dict[str, list[str]] = {}
    priority: Priority | None = None
    owner: str | None = None


class Cell(Section, frozen=True):
    """One combination of the criteria's labels, and how often people failed such cases."""

    labels: dict[str, str]
    disposition: Literal["pass", "fail", "review"]
    cases: Count
    failures: Count = 0
    lower: Share | None = None
    upper: Share | None = None


class Table(Section, frozen=True):
    cells: list[Cell]
    format: Literal[1] = 1
    min_cases: Annotated[int, Meta(ge=1)] = 30
    # What it was fitted on. It does not hold for other versions of its graders.
    grader_versions: dict[str, str] = {}
    data_digest: str | None = None


class Aggregate(Section, frozen=True):
    criteria: Annotated[list[str], Meta(min_length=1)]
    method: Literal["precalibrated-table"] = "precalibrated-table"
    # In a file this may be the name of a file that holds the table.
    table: Table | None = None


class Sampling(Section, frozen=True):
    rate: Share = 1.0
    by_slice: dict[str, dict[str, Share]] = {}
    audit_rate: Share = 0.0
    max_judge_calls_per_hour: Count | None = None
    max_judge_cost_per_hour: Annotated[float, Meta(ge=0)] | None = None


class Sentinels(Section, frozen=True):
    file: str
    every_seconds: Annotated[float, Meta(gt=0)] = 3600


class Gate(Section, frozen=True):
    min_pass_rate: Share | None = None
    confidence: Annotated[float, Meta(gt=0, lt=1)] = 0.95
    max_vetoes: Count = 0
    # For the upper bound of the share of vetoed cases. Under sampling, a judge's veto needs it.
    max_veto_rate: Share | None = None
    max_incomplete_rate: Share = 0.0
    max_review_rate: Share | None = None
    # Each of these values must clear the gate by itself. "*" is every value that is seen.
    slices: dict[str, Annotated[list[str], Meta(min_length=1)]] = {}
    # Cases with the same item and sample come from independent users, so each is evidence.
    count_copies: bool = False


class Blocking(Section, frozen=True):
    """When `calibrate` fails for one grader. A rate is held to its one-sided 95% upper bound."""

    max_false_accepts: Count | None = None
    max_false_rejects: Count | None = None
    max_false_accept_rate: Share | None = None
    max_false_reject_rate: Share | None = None
    min_coverage: Share | None = None
    max_broken_pairs: Count | None = None
    max_probe_passes: Count | None = None


class Calibration(Section, frozen=True):
    # By grader's name, or "disposition" for the whole policy. The others only report.
    blocking: dict[str, Blocking] = {}
    holdout: Annotated[float, Meta(gt=0, lt=1)] | None = None


class FeedbackScale(Section, frozen=True):
    """How to read the numbers that users give under one name."""

    negative_at_most: float


class PolicyFile(Section, frozen=True):
    policy_id: Name
    # Every grader above `info` is required too, unless it is named as optional.
    required_graders: list[str] | None = None
    optional_graders: list[str] = []
    vetoes: list[GraderRule] = []
    review_rules: list[GraderRule] = []
    aggregate: Aggregate | None = None
    routes: list[RouteRule] = []
    timeout_seconds: Annotated[float, Meta(gt=0, le=7 * 24 * 3600)] = 300.0
    sampling: Sampling = Sampling()
    sentinels: Sentinels | None = None
    gate: Gate = Gate()
    calibration: Calibration = Calibration()
    feedback: dict[str, FeedbackScale] = {}
