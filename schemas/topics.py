"""The topics, and the records that each holds. A store keeps the same ones."""

from enum import StrEnum

from . import alerts, erasures, feedback, keys, labels, positions, records, resends, shadows, spans


class Topic(StrEnum):
    OUTPUTS = "outputs"
    SPANS = "spans"
    OVERRIDES = "overrides"
    FEEDBACK = "feedback"
    CASES = "cases"
    JUDGE_REQUESTS = "judge-requests"
    GRADES = "grades"
    DISPOSITIONS = "dispositions"
    REVIEWS = "reviews"
    LABELS = "labels"
    EXPOSURES = "exposures"
    MASKED_FEEDBACK = "masked-feedback"
    SHADOWS = "shadows"
    ALERTS = "alerts"
    CHECKPOINTS = "checkpoints"
    POLICIES = "policies"
    POSITIONS = "positions"
    TOTALS = "totals"
    DEAD_LETTERS = "dead-letters"
    RESENDS = "resends"
    KEYS = "keys"
    ERASURES = "erasures"


RECORDS: dict[Topic, tuple[type[records.Record], ...]] = {
    Topic.OUTPUTS: (records.Output,),
    Topic.SPANS: (spans.Span, spans.TraceEnd, spans.Receipt),
    Topic.OVERRIDES: (records.Override, labels.Label),
    # Clients send it as JSON alone.
    Topic.FEEDBACK: (),
    Topic.CASES: (records.Case,),
    Topic.JUDGE_REQUESTS: (records.JudgeRequest,),
    Topic.GRADES: (
        records.Plan,
        records.JudgeGrade,
        records.Timeout,
        records.Override,
        records.Expiry,
        records.Replacement,
    ),
    Topic.DISPOSITIONS: (records.Decision,),
    Topic.REVIEWS: (records.Review,),
    Topic.LABELS: (labels.Label,),
    Topic.EXPOSURES: (labels.Exposure,),
    Topic.MASKED_FEEDBACK: (feedback.Feedback,),
    Topic.SHADOWS: (shadows.Shadow,),
    Topic.ALERTS: (alerts.Alert,),
    Topic.CHECKPOINTS: (alerts.Checkpoint,),
    Topic.POSITIONS: (positions.Position,),
    Topic.POLICIES: (records.Definition,),
    Topic.TOTALS: (records.Tally, records.Skipped, records.Attempt),
    Topic.DEAD_LETTERS: (records.DeadLetter,),
    Topic.RESENDS: (resends.Resend,),
    Topic.KEYS: (keys.MaskingKey,),
    Topic.ERASURES: (erasures.Erasure,),
}

# The topics whose records an erasure changes, besides those that clients and exporters fill.
WITH_TEXT = (
    *(Topic.CASES, Topic.JUDGE_REQUESTS, Topic.GRADES, Topic.DISPOSITIONS, Topic.REVIEWS),
    *(Topic.LABELS, Topic.MASKED_FEEDBACK, Topic.DEAD_LETTERS),
)
# Of those, the ones whose records do not show a case's key.
WITHOUT_KEYS = (Topic.MASKED_FEEDBACK, Topic.DEAD_LETTERS)

# Kafka keeps the last record of each key, so their offsets have gaps.
COMPACTED = (Topic.POSITIONS, Topic.CHECKPOINTS)
# Their records govern the present however old they are, so no retention is set on them.
KEPT_FOR_GOOD = (
    *(Topic.POLICIES, Topic.KEYS, Topic.ERASURES, Topic.ALERTS, Topic.LABELS, Topic.RESENDS),
    *COMPACTED,
)

RECORD_TYPES = {kind.__name__: kind for kinds in RECORDS.values() for kind in kinds}
