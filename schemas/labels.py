"""What a person says of a case, as opposed to what the policy does with it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

import msgspec

from .errors import Unreadable
from .jsontext import Json, digest
from .records import Record
from .requests import TEXT_CHARS_MAX, Digest, Mask, Name, checked, signature
from .times import Timestamp

# The criterion that stands for the whole policy.
DISPOSITION = "disposition"

Mark = Literal["appeal", "confirmed_miss"]
# An appeal says that a failed output was good; a confirmed miss, that a passed one was bad.
MARKED_AS: dict[Mark, str] = {"appeal": "pass", "confirmed_miss": "fail"}


class Label(Record, frozen=True, kw_only=True):
    """One person's verdict on one criterion of a case. Their later one corrects it."""

    id: str
    case_key: str
    # A grader's name, or "disposition" for the whole policy.
    criterion: str
    label: Literal["pass", "fail"]
    by: str
    rationale: str = ""
    # The decision that was current when it was given.
    decision_id: str | None = None
    # Given on the audit route before the verdict was shown. Only these are a random sample.
    blind: bool = False
    mark: Mark | None = None
    # The case's, where the writer knew it, so that the output is known when its case is gone.
    content_key: str | None = None
    at: Timestamp

    @property
    def may_object(self) -> bool:
        """A confirmed miss, or a `fail` on one grader. An audit's unmarked labels are a sample,
        and speak only of their own cases."""
        is_on_grader = self.criterion != DISPOSITION and not self.blind
        return self.label == "fail" and (self.mark is not None or is_on_grader)


class Exposure(Record, frozen=True, kw_only=True):
    """A person was shown an audited case's verdict, and so can no longer label it blind."""

    case_key: str
    # Their name as labels have it; or, if they gave none, their browser's id.
    viewer: str
    at: Timestamp


class LabelRequest(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    case_key: Digest
    # For whoever reads the topic. The key alone says which case is meant.
    case_id: str | None = None
    criterion: Name = DISPOSITION
    label: Literal["pass", "fail"]
    by: Name
    rationale: Annotated[str, msgspec.Meta(max_length=TEXT_CHARS_MAX)] = ""
    decision_id: Digest | None = None
    blind: bool = False
    mark: Mark | None = None


def make_label(fields: Json, now: Timestamp, mask: Mask) -> Label:
    """`fields` are those of `LabelRequest`. Its id is a digest of all but the time."""
    sent = checked(fields, LabelRequest, "bad_label", mask)
    if sent.mark and sent.label != MARKED_AS[sent.mark]:
        problem = f'the mark "{sent.mark}" goes with the label "{MARKED_AS[sent.mark]}"'
        raise Unreadable("bad_label", problem)
    content = msgspec.structs.asdict(sent)
    del content["case_id"]
    criterion, rationale = mask([sent.criterion.strip(), sent.rationale.strip()])
    content |= {"criterion": criterion, "by": signature(sent.by, mask), "rationale": rationale}
    return Label(id=digest(content), at=now, **content)


def without_repeats(labels: Iterable[Label]) -> list[Label]:
    """The history, oldest first, less each label that only says again what already stood."""
    history: list[Label] = []
    last: dict[tuple[str, str, str], str] = {}
    for label in sorted(labels, key=lambda label: label.at):
        if last.get(_subject(label)) != label.id:
            last[_subject(label)] = label.id
            history.append(label)
    return history


def by_case(history: Iterable[Label]) -> dict[str, list[Label]]:
    found: dict[str, list[Label]] = {}
    for label in history:
        found.setdefault(label.case_key, []).append(label)
    return found


def labels_on(
    labelled: Mapping[str, Iterable[Label]], case_key: str, *other_keys: str | None
) -> list[Label]:
    """A case's history, with the labels on its other keys as its own."""
    found = (label for key in {case_key, *other_keys} if key for label in labelled.get(key, ()))
    return without_repeats(msgspec.structs.replace(label, case_key=case_key) for label in found)


def current_labels(history: Iterable[Label]) -> list[Label]:
    """Each person's last word on each criterion of each case."""
    return list({_subject(label): label for label in history}.values())


def blind_labels(history: Iterable[Label]) -> list[Label]:
    """Each person's last word before the verdict was shown.

    A correction made afterwards does not replace it: people correct mostly towards the verdict,
    which would flatter the graders.
    """
    return current_labels(label for label in history if label.blind)


def blind_verdicts(history: Iterable[Label]) -> dict[str, str]:
    """Of one case, by criterion: "pass", "fail" or "tie"."""
    leads: Counter[str] = Counter()
    for label in blind_labels(history):
        leads[label.criterion] += 1 if label.label == "pass" else -1
    return {name: "pass" if n > 0 else "fail" if n < 0 else "tie" for name, n in leads.items()}


def _subject(label: Label) -> tuple[str, str, str]:
    return label.case_key, label.criterion, label.by
