"""The two sources of a comparison: cases graded under two contracts, and a shadow run's log."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ...audit.shadowing import differs, shadow_policies, shadow_results
from ...graders.human_labels import BadLabel, LabelReader, Truth, Vote
from ...graders.masking import Masker
from ...policy.contract import Contract
from ...review.labels import read_labels
from ...schemas.errors import UserError
from ...schemas.labels import DISPOSITION, by_case, current_labels, labels_on
from ...schemas.records import PolicyRef, Reason
from ...schemas.shadows import Shadow
from ...schemas.topics import Topic
from ...streams.contract_files import shadow_contract
from ...streams.log import Log
from ..calibration.rows import OUTCOMES
from ..calibration.set_grader import LabelledFiles, set_grader
from .approvals import Approvals
from .comparison import Change, Comparison, Flip, Side, change_of, tested

_UNKNOWN = Reason("not_in_the_log", "")


async def compare_contracts(
    old: Contract, new: Contract, files: LabelledFiles, approvals: Approvals
) -> Comparison:
    with set_grader(files, [*old.graders, *new.graders]) as grading:
        cases = grading.cases
        before = await grading.rows(old, cases.labelled)
        pairs = list(zip(before, await grading.rows_again(before, old, new), strict=True))
    versions = {grader.name: grader.version for grader in old.graders}
    changed = [g.name for g in new.graders if versions.get(g.name, g.version) != g.version]
    labelled = [n for n in (DISPOSITION, *changed) if any(row.truth(n) for row in before)]
    found, flips = Comparison(old=_named(old.policy.ref), new=_named(new.policy.ref)), []
    for was, now in pairs:
        if change := change_of(was, now):
            # A scan that only the new graders have must mask what the old ones let through.
            change.id, change.slices = cases.masker.value([change.id, change.slices])
            found.changes.append(change)
        outcomes = {n: (was.readings[n], now.readings[n]) for n in (DISPOSITION, *changed)}
        if any(one.status == "error" for both in outcomes.values() for one in both):
            found.incomplete.append(cases.masker.value(was.id))
            found.not_compared += change is None
        for name, (first, second) in outcomes.items():
            if first.outcome != second.outcome and (label := was.truth(name)):
                flips.append(Flip(name, label, first.outcome, second.outcome, was.unit))
    found.mcnemar = list(tested(labelled, flips))
    found.conclude(len(pairs), approvals, cases.masker)
    found.notes = cases.notes()
    found.regraded = {
        name: sum(was.readings[name].outcome != now.readings[name].outcome for was, now in pairs)
        for name in changed
    }
    found.unreadable = cases.rejects.unreadable
    found.checks += cases.checks()
    found.judges = grading.spending if old.judges or new.judges else None
    return found


async def compare_shadow(
    log: Log,
    approvals: Approvals,
    policy_file: Path | None = None,
    graders_file: Path | None = None,
    judge_model: str | None = None,
) -> Comparison:
    """Compare the live decisions with a shadow run: that of this policy, or else the latest."""
    policy = None
    if policy_file:
        policy = (await shadow_contract(log, policy_file, graders_file, judge_model)).policy.ref
    shadowed = await shadow_policies(log)
    matching = [one for one in shadowed if policy is None or one.digest == policy.digest]
    if not matching:
        of = f" of {_named(policy)}" if policy else ""
        raise UserError(
            f'There is no shadow run{of}. Make one with "vetoline replay --policy FILE".'
        )
    found, count, differing = Comparison(old="", new=_named(matching[-1])), 0, {}
    async for shadow in shadow_results(log, matching[-1].digest):
        count += 1
        if "incomplete" in (shadow.was, shadow.now):
            found.incomplete.append(shadow.case_id)
        if differs(shadow):
            differing[shadow.decision_id] = shadow
        elif shadow.now == "incomplete":
            found.not_compared += 1
    truths = await _truths(log, {shadow.case_key for shadow in differing.values()})
    flips, live = [], {}
    async for entries in log.read(Topic.DISPOSITIONS):
        for _, _, decision in entries:
            live[decision.policy] = None
            if shadow := differing.pop(decision.id, None):
                label = truths.get(shadow.case_key)
                found.changes.append(_change(shadow, decision.reasons[0], decision.slices, label))
                unit = decision.conversation_id or decision.case_key
                outcomes = OUTCOMES[shadow.was], OUTCOMES[shadow.now]
                flips += [Flip(DISPOSITION, label, *outcomes, unit)] if label else []
    # Retention may have taken a decision and left its shadow.
    found.changes += (_change(shadow, _UNKNOWN, {}, None) for shadow in differing.values())
    found.old = ", ".join(map(_named, live)) or "the log"
    found.mcnemar = list(tested([DISPOSITION], flips)) if flips else []
    found.conclude(count, approvals, Masker())
    return found


def _change(shadow: Shadow, reason: Reason, slices: dict[str, str], label: str | None) -> Change:
    was = Side(shadow.was, shadow.was_vetoed, reason)
    now = Side(shadow.now, shadow.vetoed, shadow.reasons[0])
    return Change(id=shadow.case_id, was=was, now=now, slices=slices, label=label)


async def _truths(log: Log, keys: Collection[str]) -> dict[str, str | None]:
    """Labels for the disposition: reviewers', or else those that the case came with."""
    if not keys:
        return {}
    truths: dict[str, Truth] = {}
    reader = LabelReader([], Masker())
    unsliced: dict[str, str] = {}
    async for entries in log.read(Topic.CASES):
        for _, _, case in entries:
            if case.case_key in keys and case.unsliced_key and not case.replaces:
                unsliced[case.case_key] = case.unsliced_key
            if case.case_key in keys and DISPOSITION in case.labels:
                # Nothing checked this label on its way in, and it cannot be mended in the log.
                with suppress(BadLabel, KeyError):
                    read = reader.read({DISPOSITION: case.labels[DISPOSITION]})
                    truths[case.case_key] = read[DISPOSITION]
    votes: defaultdict[str, list[Vote]] = defaultdict(list)
    labelled = by_case(await read_labels(log))
    for key in keys:
        for label in current_labels(labels_on(labelled, key, unsliced.get(key))):
            if label.criterion == DISPOSITION:
                votes[key].append(Vote(label.label, label.by))
    truths |= {key: Truth.of(cast) for key, cast in votes.items()}
    return {key: truth.label for key, truth in truths.items()}


def _named(policy: PolicyRef) -> str:
    return f"{policy.id} ({policy.digest[:8]})"
