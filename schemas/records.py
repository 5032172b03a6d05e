"""Every record that is published or stored.

These are stored formats. A new field needs a default, so that old records still open, and a
new `.avsc` file: run `python -m vetoline.schemas.avsc`. A `JsonObject` is JSON text in Avro.
"""

from typing import Literal, get_args

from msgspec import Struct

from .jsontext import JsonObject, digest
from .times import Timestamp

Status = Literal["pass", "fail", "abstain", "error", "skipped"]
Severity = Literal["info", "minor", "major", "critical"]
Disposition = Literal["pass", "fail", "review", "incomplete"]
Priority = Literal["low", "normal", "high", "urgent"]
# Why the graders cannot have seen the whole output. Each is also a reason for review.
Flaw = Literal["unread_content", "cut_off"]

STATUSES: tuple[Status, ...] = get_args(Status)
DISPOSITIONS: tuple[Disposition, ...] = get_args(Disposition)


class Record(Struct, frozen=True, gc=False):
    """Records hold no cycles, so the garbage collector need not track them."""


class Output(Record, frozen=True, kw_only=True):
    """What a model said, as a client sends it in Avro."""

    id: str | None = None
    item: JsonObject = {}
    sample: JsonObject = {}
    slices: dict[str, str] = {}
    labels: JsonObject = {}
    conversation_id: str | None = None
    source: JsonObject = {}


class Case(Record, frozen=True, kw_only=True):
    """An output taken in for grading. Its text is raw."""

    id: str
    case_key: str
    item: JsonObject
    sample: JsonObject
    slices: dict[str, str] = {}
    labels: JsonObject = {}
    conversation_id: str | None = None
    source: JsonObject = {}
    received_at: Timestamp
    # The chance that sampling had of keeping it; rates weigh it by the inverse.
    probability: float = 1.0
    # The monitor's own test of the graders. It stays out of rates, queues and gates.
    sentinel: bool = False
    # The key of the case that this turn had before a late span came. The two keys share their
    # first 16 digits, so both cases meet in one partition.
    replaces: str | None = None
    # A digest of its item and sample alone, which its copies share.
    content_key: str | None = None
    # If it has slices, the key that it would have without them. That was its key in format 1, so
    # labels on that key hold. The two keys share their first 8 digits.
    unsliced_key: str | None = None


class JudgeCall(Record, frozen=True, kw_only=True):
    """What one grade took of a model. A figure that is not known is null, never zero."""

    model: str
    latency_ms: int
    requests: int = 1
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    # The grade comes from an earlier call, whose figures these are; nothing was spent again.
    reused: bool = False


class Grade(Record, frozen=True):
    """What one grader observed of one case. `fail` is about the output, `error` about us."""

    grader: str
    version: str
    status: Status
    label: str | None
    score: float | None
    severity: Severity
    evidence: JsonObject
    call: JudgeCall | None = None


class PolicyRef(Record, frozen=True):
    """A policy's name, and the digest under which its rules are logged."""

    id: str
    digest: str


class Plan(Record, frozen=True, kw_only=True):
    """The checks' grades, and the judges that the case waits for. All of it is masked."""

    case_id: str
    case_key: str
    policy: PolicyRef
    # One for each grader. An awaited judge's is the error that stands if it never reports.
    grades: list[Grade]
    awaited: list[str] = []
    deadline: Timestamp
    empty_output: bool = False
    flaws: list[Flaw] = []
    slices: dict[str, str] = {}
    conversation_id: str | None = None
    source: JsonObject = {}
    received_at: Timestamp
    probability: float = 1.0
    # What a review will quote. It is empty where no review can follow.
    excerpt: JsonObject = {}
    # The id of the incomplete decision that this plan tries again.
    retries: str | None = None
    sentinel: bool = False
    replaces: str | None = None
    content_key: str | None = None
    unsliced_key: str | None = None
    at: Timestamp


class JudgeRequest(Record, frozen=True, kw_only=True):
    """All that a judge needs but its endpoint: the masked prompt and how to read the reply."""

    case_key: str
    grader: str
    version: str
    severity: Severity
    question: JsonObject
    at: Timestamp

    @property
    def question_key(self) -> str:
        """The key of each cached answer to this question begins with it."""
        return digest([self.version, self.question])

    def error(self, evidence: JsonObject) -> Grade:
        """Its grade, where the judge gives none."""
        return Grade(self.grader, self.version, "error", None, None, self.severity, evidence)


class JudgeGrade(Record, frozen=True):
    """A judge's grade, on its way to the resolver."""

    case_key: str
    grade: Grade
    at: Timestamp


class Timeout(Record, frozen=True):
    """A case's deadline has passed. It is a record so that the resolver needs no clock."""

    case_key: str
    at: Timestamp


class Override(Record, frozen=True, kw_only=True):
    """A person's disposition, in place of the one in the decision that it amends."""

    id: str
    case_key: str
    amends: str
    to: Literal["pass", "fail", "review"]
    owner: str
    reason: str
    evidence: str
    expires_at: Timestamp | None = None
    # For a review that the override itself causes, if the case has had none.
    excerpt: JsonObject = {}
    # The case's, so that later runs of a store know the output when this run is gone.
    content_key: str | None = None
    at: Timestamp


class Expiry(Record, frozen=True):
    """An override's time is up."""

    case_key: str
    override_id: str
    at: Timestamp


class Replacement(Record, frozen=True):
    """A late span has given this case's turn a new case, whose key is `by`."""

    case_key: str
    by: str
    at: Timestamp


class Reason(Record, frozen=True):
    """A clause of the policy that matched."""

    code: str
    clause: str
    grader: str | None = None


class Decision(Record, frozen=True, kw_only=True):
    """One revision of a case's disposition. Its first reason is the one that decided.

    It is also the resolver's whole state for a decided case.
    """

    id: str
    case_id: str
    case_key: str
    revision: int
    supersedes: str | None
    disposition: Disposition
    vetoed: bool
    reasons: list[Reason]
    missing: list[str]
    routes: list[str]
    policy: PolicyRef
    slices: dict[str, str]
    grades: list[Grade]
    conversation_id: str | None = None
    source: JsonObject = {}
    received_at: Timestamp
    decided_at: Timestamp
    probability: float = 1.0
    empty_output: bool = False
    flaws: list[Flaw] = []
    excerpt: JsonObject = {}
    override: Override | None = None
    sentinel: bool = False
    replaces: str | None = None
    content_key: str | None = None
    unsliced_key: str | None = None
    # The key of the case that took this one's place. A replaced case counts nowhere.
    replaced_by: str | None = None
    # The offset in `grades` of the record that caused this revision.
    grades_offset: int


class Review(Record, frozen=True, kw_only=True):
    """A case put on a route for a person to look at, or withdrawn from it."""

    id: str
    action: Literal["open", "withdraw"]
    route: str
    priority: Priority
    owner: str | None
    case_id: str
    case_key: str
    decision_id: str
    revision: int
    disposition: Disposition
    vetoed: bool
    reasons: list[Reason]
    missing: list[str]
    policy: PolicyRef
    slices: dict[str, str]
    grades: list[Grade]
    case: JsonObject
    conversation_id: str | None = None
    source: JsonObject = {}
    received_at: Timestamp
    decided_at: Timestamp


class Definition(Record, frozen=True, kw_only=True):
    """A grader or policy as it was used, less any credential."""

    kind: Literal["grader", "policy"]
    name: str
    digest: str
    body: JsonObject
    at: Timestamp


class DeadLetter(Record, frozen=True, kw_only=True):
    """A record that could not be used, with why and where it was. Its payload is raw."""

    id: str
    stage: str
    cause: str
    message: str
    position: str
    payload: str
    encoding: Literal["text", "base64"] = "text"
    # Only a payload past the size limit is cut.
    cut: bool = False
    at: Timestamp


class Tally(Record, frozen=True, kw_only=True):
    """How many outputs of one batch sampling left out, after the vetoing checks screened them."""

    id: str
    policy: PolicyRef
    screened: int
    # The first 16 digits of each one's case key, where the same output may be tallied again.
    keys: list[str] = []
    at: Timestamp


class Skipped(Record, frozen=True, kw_only=True):
    """Outputs that were given but could not be seen, such as calls traced without their text."""

    # The same input gives the same id, so that a redelivery is counted once.
    id: str
    # By reason.
    counts: dict[str, int]
    at: Timestamp


class Attempt(Record, frozen=True):
    """A later `grade` began. If this run is still the latest, that one came to nothing."""

    at: Timestamp


# What `grades` holds: all that can change a decision.
GradesRecord = Plan | JudgeGrade | Timeout | Override | Expiry | Replacement
