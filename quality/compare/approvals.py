"""The file in which a team says which changes of decision it means, and why."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ...graders.config import SettingError, convert, read_document
from ...schemas.errors import UserError
from ...schemas.records import Disposition, Reason


class Approval(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """An approval names both dispositions, so it cannot excuse a later, different change."""

    was: Disposition
    now: Disposition
    rationale: str
    cases: list[str] = []
    # Of the reason that decided, on either side.
    reason: str | None = None
    grader: str | None = None


class Approvals:
    def __init__(self, listed: Sequence[Approval] = ()) -> None:
        self.listed = listed
        self._used: set[int] = set()
        self._general = [n for n, approval in enumerate(listed) if not approval.cases]
        self._by_case: defaultdict[str, list[int]] = defaultdict(list)
        for number, approval in enumerate(listed):
            for case_id in approval.cases:
                self._by_case[case_id].append(number)

    def rationale(
        self, case_id: str, was: Disposition, now: Disposition, deciding: Sequence[Reason]
    ) -> str | None:
        """The rationale of the first approval that covers the change. Named cases come first."""
        for number in (*self._by_case.get(case_id, ()), *self._general):
            one = self.listed[number]
            fits = (
                one.reason in (None, r.code) and one.grader in (None, r.grader) for r in deciding
            )
            if (one.was, one.now) == (was, now) and any(fits):
                self._used.add(number)
                return one.rationale
        return None

    def unused(self) -> list[int]:
        """The positions in the file, from 1, of the approvals that covered no change."""
        return [number + 1 for number in range(len(self.listed)) if number not in self._used]


def read_approvals(path: Path) -> Approvals:
    document = read_document(path)
    try:
        listed = convert([] if document is None else document, list[Approval])
        for number, one in enumerate(listed):
            if not one.rationale.strip():
                raise SettingError(f"[{number}].rationale", "say why this change is right.")
            if not (one.cases or one.reason or one.grader):
                raise SettingError(
                    f"[{number}]", 'say which changes: "cases", "reason" or "grader".'
                )
    except SettingError as error:
        raise UserError(
            f"{path}: {error} It is a list of approvals, such as "
            '[{"cases": ["t-17"], "was": "pass", "now": "fail", "rationale": "…"}].'
        ) from None
    return Approvals(listed)
