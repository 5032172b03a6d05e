"""Makes one observation of several: repeats of a question, and the two orders of a comparison."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low

from ...schemas.jsontext import JsonObject
from ..base import Observation, abstained
from .questions import VoteRule


def tally(votes: Sequence[Observation], rule: VoteRule) -> Observation:
    """The winning vote. Calls that erred count in the total, so they never help a side to win."""
    needed = len(votes) if rule == "unanimous" else len(votes) // 2 + 1
    errors = [vote for vote in votes if vote.status == "error"]
    cast = Counter(vote.status for vote in votes if vote.status != "error")
    status, count = cast.most_common(1)[0] if cast else ("error", 0)
    record = {"vote": rule, "votes": [summary(vote) for vote in votes]}
    if count >= needed:
        winners = [vote for vote in votes if vote.status == status]
        chosen = _typical(winners)
    elif count + len(errors) >= needed:
        chosen = errors[0]
    else:
        chosen = abstained(code="split_vote", reason=f"The {len(votes)} votes do not agree.")
    return Observation(chosen.status, chosen.label, chosen.evidence | record, chosen.score)


def compared(as_a: Observation, as_b: Observation) -> Observation:
    """Combine the judge's two choices: with the output shown as A, and with it shown as B."""
    orders = [
        {"output_was": place, "meaning": _meaning(seen, place), **summary(seen)}
        for place, seen in (("A", as_a), ("B", as_b))
    ]
    first, second = (order["meaning"] for order in orders)
    for status in ("error", "abstain"):
        for seen in (as_a, as_b):
            if seen.status == status:
                return Observation(seen.status, seen.label, seen.evidence | {"orders": orders})
    if first != second:
        reason = f'The verdict changed with the order, from "{first}" to "{second}".'
        return abstained(code="orders_disagree", reason=reason, orders=orders)
    evidence = as_a.evidence | {"orders": orders}
    return Observation("fail" if first == "worse" else "pass", first, evidence)


def scored(score: float, threshold: float, evidence: JsonObject) -> Observation:
    status = "pass" if score >= threshold else "fail"
    return Observation(status, status, {**evidence, "pass_threshold": threshold}, score)


def summary(seen: Observation) -> JsonObject:
    fields = {"status": seen.status, "label": seen.label, "score": seen.score}
    return seen.evidence | {name: value for name, value in fields.items() if value is not None}


def _meaning(seen: Observation, place: str) -> str | None:
    if seen.label in ("A", "B"):
        return "better" if seen.label == place else "worse"
    return seen.label


def _typical(winners: Sequence[Observation]) -> Observation:
    if scores := [vote.score for vote in winners if vote.score is not None]:
        middle = median_low(scores)
        return next(vote for vote in winners if vote.score == middle)
    counts = Counter(vote.label for vote in winners)
    return max(winners, key=lambda vote: counts[vote.label])
