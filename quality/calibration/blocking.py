"""Checks a calibration against the blocking rules. A rule with no data is never met."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ...policy.contract import Contract
from ...policy.file import Blocking
from ...reporting.document import Condition, listed
from ...schemas.errors import UserError, did_you_mean, quoted
from ...schemas.labels import DISPOSITION
from ..statistics.intervals import upper_bound
from .measures import Measure
from .results import CalibrationResult

# What `--fail-on` takes, and the rule that each sets to zero.
FAIL_ON = {
    "false-accept": "max_false_accepts",
    "false-reject": "max_false_rejects",
    "broken-pair": "max_broken_pairs",
    "probe": "max_probe_passes",
}
_NOUNS = {
    "false-accept": "false accepts",
    "false-reject": "false rejects",
    "broken-pair": "broken pairs",
    "probe": "probes that pass",
}
_UNTESTED = {
    "false-accept": "no case labelled fail was decided",
    "false-reject": "no case labelled pass was decided",
    "broken-pair": "no pair was decided",
    "probe": "no probe was decided",
}


class BlockingRules:
    """The policy's rules, with those of `--fail-on KIND` or `--fail-on KIND:GRADER`."""

    def __init__(self, contract: Contract, fail_on: Iterable[str] = ()) -> None:
        criteria = [*(grader.name for grader in contract.graders), DISPOSITION]
        self._own = dict(contract.file.calibration.blocking)
        self._for_all: list[str] = []
        self._vetoing = contract.policy.rules.vetoing()
        for name in self._own:
            _require("calibration.blocking", name, criteria)
        for given in fail_on:
            kind, _, name = given.partition(":")
            kind = kind.strip().lower().replace("_", "-").removesuffix("s")
            _require("--fail-on", kind, list(FAIL_ON))
            if name:
                _require("--fail-on", name, criteria)
                self._own[name] = replace(self._own.get(name, Blocking()), **{FAIL_ON[kind]: 0})
            else:
                self._for_all.append(kind)

    @property
    def need_probes(self) -> bool:
        own = any(rule.max_probe_passes is not None for rule in self._own.values())
        return own or "probe" in self._for_all

    def checks(
        self, found: CalibrationResult, criteria: Sequence[str]
    ) -> Iterator[tuple[str | None, Condition]]:
        """Each condition, with its criterion. A rule for all graders skips those it cannot test."""
        untested = dict.fromkeys(self._for_all)
        for name in criteria:
            rule = self._own.get(name, Blocking())
            for kind, key in FAIL_ON.items():
                limit = getattr(rule, key)
                if limit is None and kind not in self._for_all:
                    continue
                check = _within_count(found, name, kind, 0 if kind in self._for_all else limit)
                if check.result != "incomplete":
                    untested.pop(kind, None)
                if limit is not None or check.result != "incomplete":
                    yield name, check
            for check in _bounded(found, name, rule):
                yield name, check
            has_own = rule.max_false_accepts is not None or rule.max_false_accept_rate is not None
            if not has_own and "false-accept" not in self._for_all:
                yield from ((name, check) for check in self._by_default(found, name))
        for kind in untested:
            yield None, Condition(f"no {_NOUNS[kind]}", "incomplete", _UNTESTED[kind])

    def _by_default(self, found: CalibrationResult, name: str) -> Iterator[Condition]:
        """The least that is asked of a grader with no rule on false accepts."""
        if name in self._vetoing:
            if (check := _within_count(found, name, "false-accept", 0)).result != "incomplete":
                yield Condition(f"{check.name}, as it can veto", check.result, check.detail)
        elif name in found.reaching:
            yield from _catches_most(found, name)


def _bad_cases(measures: Iterable[Measure]) -> tuple[int, int]:
    """How many were accepted, and how many decided."""
    rates = [one.false_accept.rate for one in measures]
    return sum(rate.k for rate in rates), sum(rate.n for rate in rates)


def _catches_most(found: CalibrationResult, name: str) -> Iterator[Condition]:
    parts = found.parts.values()
    reaching = {one: _bad_cases(part.reaching[one] for part in parts) for one in found.reaching}
    # The labels for the disposition are only needed to test a judge with no bad case of its own.
    if name == DISPOSITION and all(n for one, (_, n) in reaching.items() if one != DISPOSITION):
        return
    counts = {
        "": _bad_cases(part.of(name) for part in parts),
        " that no check stops": reaching[name],
    }
    title = f"{name}: accepts under half of the bad cases"
    tested = [
        Condition(title, "fail" if 2 * k >= n else "pass", f"it accepted {k:,} of {n:,}{which}")
        for which, (k, n) in counts.items()
        if n
    ]
    if tested:
        yield max(tested, key=lambda check: check.result == "fail")


def _require(where: str, name: str, known: Sequence[str]) -> None:
    if name not in known:
        near = did_you_mean(name, known)
        raise UserError(f'{where}: "{name}" is not known.{near} Use one of {quoted(known)}.')


def _within_count(found: CalibrationResult, name: str, kind: str, limit: int | None) -> Condition:
    """The count includes the holdout, whose cases are not named."""
    hidden = 0
    if kind == "broken-pair":
        pairs = [pair for pair in found.pairs if pair.criterion == name and pair.holds is not None]
        tested, ids = len(pairs), [pair.id for pair in pairs if not pair.holds]
    elif kind == "probe":
        probes = [probe for probe in found.probes if probe.judge == name]
        tested = sum(probe.tried - probe.undecided for probe in probes)
        ids = [f"{case} ({probe.probe})" for probe in probes for case in probe.passed]
    else:
        accepts, whole = kind == "false-accept", found.of(name)
        parts = [part.of(name) for part in found.parts.values()]
        rates = [(one.false_accept if accepts else one.false_reject).rate for one in parts]
        ids = (whole.false_accepts if accepts else whole.false_rejects) or []
        tested, hidden = sum(rate.n for rate in rates), sum(rate.k for rate in rates[1:])
    title = f"{name}: {f'at most {limit:,}' if limit else 'no'} {_NOUNS[kind]}"
    if not tested:
        return Condition(title, "incomplete", _UNTESTED[kind])
    detail = "; ".join(filter(None, [listed(ids), f"{hidden:,} in the holdout" if hidden else ""]))
    return Condition(title, "fail" if len(ids) + hidden > (limit or 0) else "pass", detail)


def _bounded(found: CalibrationResult, name: str, rule: Blocking) -> Iterator[Condition]:
    """Rates come from the holdout if there is one, since the rest may have guided edits."""
    part = found.holdout or found
    measure = part.of(name)
    reaching = measure if name == DISPOSITION else part.reaching.get(name, measure)
    for noun, errors, limit in (
        ("false-accept", reaching.false_accept, rule.max_false_accept_rate),
        ("false-reject", measure.false_reject, rule.max_false_reject_rate),
    ):
        if limit is None:
            continue
        title = f"{name}: {noun} rate at most {limit * 100:g}%"
        k, n = errors.conversations_wrong, errors.conversations
        if not n:
            yield Condition(title, "incomplete", errors.rate.why or "")
            continue
        # Turns are alike, so a conversation is one observation, and wrong if any turn is.
        bound = upper_bound(k, n)
        detail = f"{k:,} of {n:,} puts it under {bound:.1%} with 95% confidence"
        yield Condition(title, "pass" if bound <= limit else "fail", detail)
    if rule.min_coverage is not None:
        title = f"{name}: decides at least {rule.min_coverage * 100:g}%"
        if labelled := measure.confusion.labelled:
            holds = measure.n / labelled >= rule.min_coverage
            yield Condition(title, "pass" if holds else "fail", f"{measure.n:,} of {labelled:,}")
        else:
            yield Condition(title, "incomplete", "no case has a label for it")
