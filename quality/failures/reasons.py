"""Groups one grader's reasons by the fault that they name.

Many reasons name none: they give a verdict, or a verdict and the right answer. Their words would
group them by topic, so they are grouped by the kind of fact that was wrong.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_NO_REASON = "the grader gives a verdict, but no reason"
# Corrections that are alike are about one question. It is a mode only if it is this frequent.
_TOPIC_SHARE_MIN = 0.1

_VERDICT = re.compile(
    r"(?:(?:no|not|the|this|is|it|candidate|answer|response|reply|output|(?:in)?correct|wrong"
    r"|(?:in)?accurate|(?:un)?acceptable|fail(?:s|ed)?)\b,? ?){1,12}(?:[.!:]\s*|$)",
    re.IGNORECASE,
)
_SAYS_UNTRUE = re.compile(r"correct|wrong|accurate", re.IGNORECASE)
_GIVES_ANSWER = re.compile(r"(?:no, )?the (?:correct|right|expected) answer\b", re.IGNORECASE)
_ABOUT_THE_OUTPUT = re.compile(
    r"^it\b|\bthe (?:candidate|response|reply|output|assistant|agent|model)\b", re.IGNORECASE
)
_MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
# The first that matches the right answer names its kind.
_FACTS = {
    "a wrong date": re.compile(
        rf"\b(?:in|on|since|is|was|{_MONTH}) (?:\d\d?, )?[12]\d{{3}}\b|\b(?:{_MONTH}) \d"
    ),
    "a wrong number": re.compile(r"(?<![\w.-])(?![12]\d{3}\b)\d+\b"),
    "a wrong name or place": re.compile(r"(?<=[\w,] )\"?[A-Z]"),
    "another wrong fact": re.compile(""),
}


class ReasonGroup(NamedTuple):
    title: str
    words: list[str]
    # Indexes of its reasons, the most typical first.
    members: list[int]


def explanation_of(reason: str) -> str:
    """The reason without an opening verdict, such as "No, the answer is not correct." """
    verdict = _VERDICT.match(reason := reason.strip())
    return reason[verdict.end() :] if verdict else reason


def groups_in(reasons: Sequence[str], vectors: Mapping[str, Any] | None) -> list[ReasonGroup]:
    """`vectors` has an embedding for each explanation. With none, their words are compared."""
    # scikit-learn is slow to load.
    from .clustering import clusters_in

    explanations = list(map(explanation_of, reasons))
    explained = [index for index, text in enumerate(explanations) if text]
    groups, left = [], set(range(len(reasons)))
    for words, numbers in clusters_in([explanations[index] for index in explained], vectors):
        members = [explained[number] for number in numbers]
        is_small = len(members) < _TOPIC_SHARE_MIN * len(reasons)
        if is_small and 2 * sum(_is_correction(reasons[n]) for n in members) > len(members):
            continue
        groups.append(ReasonGroup(explanations[members[0]], words, members))
        left -= set(members)
    kinds: defaultdict[str, list[int]] = defaultdict(list)
    for index in sorted(left, key=lambda index: reasons[index]):
        if not explanations[index]:
            kinds[_NO_REASON].append(index)
        elif _is_correction(reasons[index]):
            kinds[f"gives {_fact_in(explanations[index])}"].append(index)
    return groups + [ReasonGroup(title, [], own) for title, own in kinds.items() if len(own) > 1]


def _is_correction(reason: str) -> bool:
    explanation = explanation_of(reason)
    says_untrue = _SAYS_UNTRUE.search(reason.strip().removesuffix(explanation))
    is_plain_fact = says_untrue and not _ABOUT_THE_OUTPUT.search(explanation)
    return bool(is_plain_fact or _GIVES_ANSWER.match(explanation))


def _fact_in(correction: str) -> str:
    first = re.split(r"(?<=[a-z\d]{2})\. ", correction, maxsplit=1)[0]
    return next(kind for kind, pattern in _FACTS.items() if pattern.search(first))
