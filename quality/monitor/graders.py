"""Whether a required grader still reports, and whether a judge is still the same model."""

from collections.abc import Iterator

from msgspec import Struct

from ...policy.cap import JUDGE_CAP
from ...policy.precedence import is_unreported
from ...schemas.records import Decision, Grade
from .findings import CASES_MAX, Kind, Lifted, Symptom, reference

# Counted in cases and not in time, so that quiet traffic is never an outage.
_WINDOW_CASES = 20
_ERRORS_OF_AN_OUTAGE = 10
_WINDOW = (1 << _WINDOW_CASES) - 1

_VERSIONS_MAX = 4
_MODELS_MAX = 8


def is_refused(grade: Grade) -> bool:
    """Whether the cap refused the call, which is no fault of the judge."""
    return grade.status == "error" and grade.evidence.get("code") == JUDGE_CAP


class ErrorWatch(Struct):
    # One bit for each of the latest cases, set where the grader erred.
    errors: int = 0
    cases: list[str] = []
    finding: Symptom | None = None

    def add(self, decision: Decision, grade: Grade) -> None:
        erred = grade.status == "error"
        self.errors = (self.errors << 1 | erred) & _WINDOW
        if erred and not self.finding:
            self.cases = [*self.cases[1 - CASES_MAX :], reference(decision)]
            if self.errors.bit_count() >= _ERRORS_OF_AN_OUTAGE:
                self.finding = self._finding(grade)

    def review(self) -> Iterator[Symptom]:
        if self.finding:
            yield self.finding
            if not self.errors:
                self.finding = None

    def _finding(self, grade: Grade) -> Symptom:
        name, share = grade.grader, f"{_ERRORS_OF_AN_OUTAGE} of its last {_WINDOW_CASES} cases"
        if is_unreported(grade):
            message = f"{name} had not reported by the timeout on {share}."
            return Symptom(Kind.GRADER_SILENT, name, message, self.cases)
        # An error's message may quote the case, and an alert is also logged.
        message = f"{name} erred on {share}, the latest with the code {grade.evidence.get('code')}."
        return Symptom(Kind.GRADER_ERRING, name, message, self.cases)


class ModelWatch(Struct):
    """A judge's version covers the model that it asks for, but not the one that answers."""

    # By version, the models that are taken to be right: the first to answer, and those accepted.
    known: dict[str, list[str]] = {}
    # By each unexpected model, the version that it answered for and the symptom to report.
    strangers: dict[str, tuple[str, Symptom]] = {}

    def add(self, decision: Decision, grade: Grade) -> None:
        # A call with no usable reply names the model that was asked for.
        if grade.call is None or grade.status not in ("pass", "fail"):
            return
        models = grade.call.model.split(", ")
        if grade.version not in self.known:
            self.known = dict([*self.known.items(), (grade.version, models)][-_VERSIONS_MAX:])
        known = self.known[grade.version]
        for model in models:
            if not (
                model in known or model in self.strangers or len(self.strangers) == _MODELS_MAX
            ):
                message = f"The provider of {grade.grader} reports {model}, and before {known[-1]}."
                subject = f"{grade.grader}: {model}"
                finding = Symptom(Kind.MODEL_CHANGED, subject, message, [reference(decision)])
                self.strangers[model] = grade.version, finding

    def review(self, lifted: Lifted) -> Iterator[Symptom]:
        """Only a person can accept a new model, by lifting its freeze."""
        for model, (version, finding) in list(self.strangers.items()):
            yield finding
            if (finding.kind, finding.subject) in lifted:
                del self.strangers[model]
                if version in self.known:
                    self.known[version] = [*self.known[version][1 - _MODELS_MAX :], model]
