"""The one checker of every fault test: what must hold of a log, whatever happened to its writers.

Apart from the replay, it works each rule out from the records, and not by the resolver's code.
"""

import asyncio
import time
from base64 import b64encode
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from support.traces import cases_of
from vetoline.audit.replay import replay
from vetoline.schemas.cases import make_case
from vetoline.schemas.records import Override, Plan, Tally
from vetoline.schemas.topics import Topic
from vetoline.streams.log import records_of

# Workers that still run may yet mend these. Nothing mends the others.
UNFINISHED = ("lost", "unanswered_override", "undecided", "counted_twice", "stale_turn")


class Violation(NamedTuple):
    rule: str
    about: str


@dataclass
class History:
    # By case key, every record of `dispositions`, repeats included.
    decisions: dict
    # By case key, the policies and grader versions that it was planned under.
    planned: dict
    overrides: list
    routed: set
    letters: list
    tallies: list
    rules: dict

    @classmethod
    async def of(cls, log):
        """Effects are read before their causes, so workers may go on writing meanwhile."""
        decisions, planned, overrides = defaultdict(list), defaultdict(set), []
        for decision in await records_of(log, Topic.DISPOSITIONS):
            decisions[decision.case_key].append(decision)
        async for entries in log.read(Topic.GRADES):
            for _, _, record in entries:
                if isinstance(record, Plan):
                    planned[record.case_key].add(_versions(record))
                elif isinstance(record, Override):
                    overrides.append(record)
        reviews, definitions = [await records_of(log, t) for t in (Topic.REVIEWS, Topic.POLICIES)]
        return cls(
            dict(decisions),
            planned,
            overrides,
            {review.decision_id for review in reviews if review.action == "open"},
            await records_of(log, Topic.DEAD_LETTERS),
            [one for one in await records_of(log, Topic.TOTALS) if isinstance(one, Tally)],
            {one.digest: one.body["rules"] for one in definitions if one.kind == "policy"},
        )

    def latest(self):
        """Each case's last revision, by case id."""
        lasts = (max(own, key=lambda d: d.revision) for own in self.decisions.values())
        return {last.case_id: last for last in lasts if not last.replaced_by}


async def check(log, accepted):
    """The history and its violations.

    `accepted` is what the senders were told had arrived: a dict for an output or an OTLP request,
    and bytes for what cannot be one.
    """
    history = await History.of(log)
    requests = [one for one in accepted if isinstance(one, dict) and "resourceSpans" in one]
    outputs = [one for one in accepted if isinstance(one, bytes) or "resourceSpans" not in one]
    violations = [*_lost(history, outputs), *_unanswered_overrides(history)]
    violations += _wrong_turns(
        history, requests, await records_of(log, Topic.CASES) if requests else []
    )
    for records in history.decisions.values():
        violations += _broken_revisions(records)
        for decision in records:
            violations += _unsound(decision, history)
    replayed = await replay(log)
    violations += (Violation("replay", f"{d.case_id}: {d.kind}") for d in replayed.differences)
    if replayed.pending:
        violations.append(Violation("undecided", f"{replayed.pending} case(s)"))
    if replayed.checked < sum(len({d.revision for d in own}) for own in history.decisions.values()):
        violations.append(Violation("replay", f"only {replayed.checked} were checked"))
    return history, violations


def settled(log, accepted, timeout_s=90):
    """As `check`, once the workers have finished, or the time is up."""
    deadline = time.monotonic() + timeout_s
    while True:
        history, violations = asyncio.run(check(log, accepted))
        if time.monotonic() > deadline or not any(v.rule in UNFINISHED for v in violations):
            return history, violations
        time.sleep(0.3)


def sound_history(log, accepted):
    history, violations = settled(log, accepted)
    assert not violations, violations[:10]
    return history


def _lost(history, accepted):
    """Every accepted output ends in a decision, a dead letter or a counted sampling drop."""
    screened = {key for tally in history.tallies for key in tally.keys}
    buried = {letter.payload[:100] for letter in history.letters}
    lost = {}
    for one in accepted:
        if isinstance(one, bytes):
            if not buried & {
                one[:400].decode(errors="replace")[:100],
                b64encode(one[:75]).decode(),
            }:
                yield Violation("lost", repr(one[:100]))
            continue
        key = make_case(one, "", "").case_key
        if key not in history.decisions and key[:16] not in screened:
            lost[key] = one["id"]
    # An embedded run counts its drops without naming them.
    if len(lost) != sum(tally.screened for tally in history.tallies if not tally.keys):
        yield from (Violation("lost", case_id) for case_id in lost.values() or ["a counted drop"])


def _wrong_turns(history, requests, cases):
    """Each turn has one current case, which holds all its spans, or else is counted as left out."""
    whole = {case.id: case for case in cases_of(requests)}
    logged = {case.case_key: case for case in cases}
    lasts = [max(own, key=lambda d: d.revision) for own in history.decisions.values()]
    current = defaultdict(list)
    for last in lasts:
        if last.replaced_by is None:
            current[last.case_id].append(logged.get(last.case_key))
        elif last.routes:
            yield Violation("replaced_but_routed", last.case_id)
    for case_id, case in whole.items():
        own = current[case_id]
        if len(own) > 1:
            yield Violation("counted_twice", case_id)
        elif own and own[0] and (own[0].item, own[0].sample) != (case.item, case.sample):
            yield Violation("stale_turn", case_id)
        elif not own and (not history.tallies or any(d.case_id == case_id for d in lasts)):
            yield Violation("lost", case_id)


def _unanswered_overrides(history):
    refused = "".join(letter.payload for letter in history.letters if letter.stage == "resolver")
    for override in history.overrides:
        own = history.decisions.get(override.case_key, [])
        applied = any(d.override and d.override.id == override.id for d in own)
        if not applied and override.id not in refused:
            yield Violation("unanswered_override", override.id)


def _broken_revisions(records):
    """No revision has two contents, and each names the one before it, which was there first."""
    chain = []
    for decision in records:
        about = f"{decision.case_id}, revision {decision.revision}"
        if decision.revision <= len(chain):
            if decision != chain[decision.revision - 1]:
                yield Violation("conflict", about)
        elif (decision.revision, decision.supersedes) == _next_link(chain):
            chain.append(decision)
        else:
            yield Violation("chain", about)


def _next_link(chain):
    return len(chain) + 1, chain[-1].id if chain else None


def _unsound(decision, history):
    about = f"{decision.case_id}, revision {decision.revision}"
    if _versions(decision) not in history.planned[decision.case_key]:
        yield Violation("mixed_versions", about)
    if decision.override or decision.replaced_by:
        return
    rules = history.rules[decision.policy.digest]
    grades = {grade.grader: grade for grade in decision.grades}
    vetoed = _has_veto(rules, grades)
    earned = all(name in grades and _is_given(grades[name]) for name in rules["required"])
    if decision.disposition == "pass" and (vetoed or not earned):
        yield Violation("unearned_pass", about)
    if vetoed and not (decision.vetoed and decision.id in history.routed):
        yield Violation("unrouted_veto", about)


def _has_veto(rules, grades):
    by_rule = {(rule["grader"], rule["when"]) for rule in rules.get("vetoes", [])}
    return any(
        {(name, grade.label), (name, grade.status)} & by_rule
        or (grade.status, rules["severities"][name]) == ("fail", "critical")
        for name, grade in grades.items()
    )


def _is_given(grade):
    return grade.status in ("pass", "fail") or grade.label == "not_applicable"


def _versions(record):
    return record.policy.digest, *sorted((g.grader, g.version, g.severity) for g in record.grades)
