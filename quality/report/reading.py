"""Asks the read model for all that a report shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...analytics.alerts import AlertHistory
from ...analytics.cache import OnProgress
from ...analytics.candidate import Candidate
from ...analytics.freezes import freeze_reasons
from ...analytics.model import ReadModel, current_model, ignore_progress
from ...analytics.periods import Counts, Period, Waiting, periods_of, queues_in
from ...analytics.summary import Count, Summary
from ...schemas.labels import DISPOSITION
from ...schemas.records import STATUSES, Reason
from ...streams.log import Log
from ..gate.audit import Compared, error_rate
from . import result
from .feedback import read_feedback

_RECURRING_MIN = 2


async def read_report(
    log: Log, folder: Path, candidate: Candidate, on_progress: OnProgress = ignore_progress
) -> result.Report:
    """`folder` is where the read model is kept."""
    # Asked first: a run that ends during the update has not all been read.
    is_unfinished = log.host == "store" and not log.is_finished()
    async with current_model(log, folder, on_progress) as model:
        *others, period = periods_of(model, candidate)
        summary, marks, cases = period.summary, period.marks(), model.cases(candidate)
        alerts = await AlertHistory.with_losses(log)
        freezes = await freeze_reasons(log, alerts, model.deployments.sentinels)
        # A tally has no slices, and no graders' versions.
        is_tallied = not (others or candidate.slices)
        return result.Report(
            run=log.run,
            unfinished=is_unfinished,
            period=_span(model, period) if summary.total.cases else None,
            other_periods=[_span(model, one) for one in others],
            changes=[one for one in model.timeline.milestones if candidate.has_time(one.at)],
            freezes=[result.FreezeNotice(one.code, one.message) for one in freezes],
            alerts=[*alerts.open.values(), *alerts.losses()],
            lost=alerts.lost_records,
            expired=model.expired_decisions,
            cases=summary.total.cases,
            outputs=round(summary.total.weight),
            screened=model.screened(period.policy_digest, candidate) if is_tallied else 0,
            dispositions={name: count.cases for name, count in summary.dispositions.items()},
            rates=_rates(summary),
            vetoed=summary.vetoed.cases,
            reasons=[
                result.ClauseFigures(r.code, r.clause, r.grader, count.cases, summary.share(count))
                for r, count in summary.reasons.items()
            ],
            graders=dict(_graders(period)),
            plumbing=summary.plumbing(),
            appeals=marks[DISPOSITION, "appeal"],
            confirmed_misses=marks[DISPOSITION, "confirmed_miss"],
            errors=[
                result.ErrorFigures(*error, count, summary.error_messages[error])
                for error, count in summary.errors.most_common()
            ],
            slices={
                name: {value: _slice(period, name, value, one) for value, one in values.items()}
                for name, values in period.slices().items()
            },
            combinations=list(_combinations(period)),
            overridden=_overridden(period),
            audit=_audit(period),
            feedback=read_feedback(model, period.cases, candidate),
            lag=await log.lag(),
            open_cases=Waiting.of(cases.having(lambda profile: profile.is_pending)),
            queues=queues_in(cases),
            dead_letters=[
                result.LetterFigures(*kind, count)
                for kind, count in model.letter_counts(candidate).most_common()
            ],
        )


def _span(model: ReadModel, period: Period) -> result.PeriodSpan:
    policy = model.deployments.policy(period.policy_digest).ref
    return result.PeriodSpan(policy, period.first, period.last, period.cases.size())


def _rates(summary: Summary) -> result.Rates:
    counts = {**summary.dispositions, "vetoed": summary.vetoed}
    return {name: summary.share(count) for name, count in counts.items()}


def _graders(period: Period) -> Iterator[tuple[str, result.GraderFigures]]:
    summary, marks, uses = period.summary, period.marks(), period.cases.judge_use()
    for name, counts in summary.graders.items():
        figures = result.GraderFigures(
            *(counts[status].cases for status in STATUSES),
            rates={status: summary.share(count) for status, count in counts.items()},
            appeals=marks[name, "appeal"],
            confirmed_misses=marks[name, "confirmed_miss"],
            calls=uses.get(name),
        )
        yield name, figures


def _slice(period: Period, name: str, value: str, counts: Counts) -> result.SliceFigures:
    summary = Summary()
    for profile, cases in counts.items():
        summary.count(profile, cases)
    summary.stands_for_all = period.has_rates(summary.total, {name: [value]})
    own = (summary.total, *summary.dispositions.values(), summary.vetoed)
    return result.SliceFigures(*(count.cases for count in own), rates=_rates(summary))


def _combinations(period: Period) -> Iterator[result.Combination]:
    found: defaultdict[tuple[tuple[str, str], ...], Count] = defaultdict(Count)
    for profile, cases in period.cases.counts.items():
        if any(grade.status not in ("pass", "skipped") for grade in profile.grades):
            results = tuple((grade.grader, grade.status) for grade in profile.grades)
            found[results].add(cases, profile.probability)
    for results, count in sorted(found.items(), key=lambda pair: -pair[1].weight):
        if count.cases >= _RECURRING_MIN:
            graders = ([name for name, got in results if got == status] for status in STATUSES)
            yield result.Combination(*graders, cases=count.cases, rate=period.summary.share(count))


def _overridden(period: Period) -> list[result.OverriddenClause]:
    found: Counter[Reason] = Counter()
    for profile, cases in period.cases.counts.items():
        if (own := profile.before_override) and own.disposition != profile.disposition:
            found.update(dict.fromkeys(own.reasons, cases))
    matched = period.summary.reasons
    return [
        result.OverriddenClause(r.code, r.clause, r.grader, count, matched[r].cases)
        for r, count in found.most_common()
    ]


def _audit(period: Period) -> result.AuditFigures:
    """Blind labels are set against what the policy itself made of a case, before any override."""
    drawn = period.cases.having(lambda profile: profile.is_audited)
    answered = drawn.having(lambda profile: profile.blind_verdicts).first()
    by_criterion: defaultdict[str, list[Compared]] = defaultdict(list)
    for case in answered:
        profile, conversation = case.profile, case.conversation_id or case.case_key
        graded: dict[str, str] = {grade.grader: grade.status for grade in profile.grades}
        graded[DISPOSITION] = (profile.before_override or profile).disposition
        for name, human in profile.blind_verdicts:
            if name in graded:
                compared = Compared(human, graded[name], conversation, profile.probability)
                by_criterion[name].append(compared)
    criteria = {
        name: result.AuditedCriterion(len(own), error_rate(own, "fail"), error_rate(own, "pass"))
        for name, own in sorted(by_criterion.items())
    }
    return result.AuditFigures(drawn.size(), len(answered), criteria)
