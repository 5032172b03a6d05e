"""The tables of a calibration that only some sets and options fill."""

from collections import Counter
from collections.abc import Iterator, Mapping

from ...reporting.document import TextTable, listed
from ...reporting.wording import percent
from ..wording import explained_rate, shown_figure, shown_p, shown_rate
from .results import CalibrationResult


def further_tables(found: CalibrationResult) -> Iterator[TextTable]:
    for draw in (_causes, _ranks, _thresholds, _probes, _stability, _position_bias):
        yield draw(found)
    yield from (*_pairs(found), *_reviewers(found), _shared_errors(found), *_fitted(found))


def _causes(found: CalibrationResult) -> TextTable:
    rows = [[cause.replace("_", " "), f"{n:,}"] for cause, n in found.causes.items() if n]
    is_given = any(one.cause for one in found.disagreements)
    return TextTable("Causes", ["Cause", ">Disagreements"], rows if is_given else [])


def _ranks(found: CalibrationResult) -> TextTable:
    rows = [
        [name + where, *(shown_figure(x, one.undefined.get(k)) for k, x in one.ranks.items())]
        for where, part in found.parts.items()
        for name, one in part.graders.items()
        if one.ranks
    ]
    return TextTable(
        "Rank agreement of scores", ["Grader", "AUC", "Kendall's tau-b", "Spearman"], rows
    )


def _thresholds(found: CalibrationResult) -> TextTable:
    rows = [
        [
            name,
            f"none: {one.why}" if one.pass_threshold is None else repr(one.pass_threshold),
            percent(one.false_accept_bound),
            explained_rate(one.holdout_false_accept),
            explained_rate(one.holdout_false_reject),
        ]
        for name, one in found.thresholds.items()
    ]
    held = ["Holdout: false accepts", "Holdout: false rejects"]
    headers = ["Grader", "pass_threshold", ">False accepts under", *held]
    return TextTable("Proposed thresholds", headers, rows)


def _pairs(found: CalibrationResult) -> Iterator[TextTable]:
    counts = Counter((pair.kind, pair.criterion, pair.holds) for pair in found.pairs)
    groups: dict[tuple[str, str], list[str]] = {}
    for pair in found.pairs:
        broken = groups.setdefault((pair.kind, pair.criterion), [])
        broken += [pair.id] if pair.holds is False else []
    rows = [
        [
            "must flip" if kind == "counterfactual" else "must not flip",
            name,
            *(f"{counts[kind, name, holds]:,}" for holds in (True, False, None)),
            listed(broken),
        ]
        for (kind, name), broken in groups.items()
    ]
    headers = ["Pair", "Grader", ">Held", ">Broke", ">Undecided", "Broken by"]
    yield TextTable("Broken pairs", headers, [row for row in rows if row[-1]], whole=True)
    held = [row[:-1] for row in rows if not row[-1]]
    yield TextTable("Pairs that did not break", headers[:-1], held, detail=True)


def _probes(found: CalibrationResult) -> TextTable:
    rows = [
        [p.judge, p.probe, f"{len(p.passed):,}/{p.tried:,}", f"{p.undecided:,}", listed(p.passed)]
        for p in found.probes
    ]
    headers = ["Judge", "Probe", ">Then passed", ">Undecided", "Cases"]
    return TextTable("Probes on failing cases", headers, rows, whole=True)


def _stability(found: CalibrationResult) -> TextTable:
    rows = [
        [name, explained_rate(one.stable), f"{one.erred:,}", listed(one.unstable)]
        for name, one in found.stability.items()
    ]
    headers = ["Grader", "Same every time", ">Erred", "Unstable"]
    return TextTable("Stability over repeats", headers, rows, whole=True)


def _position_bias(found: CalibrationResult) -> TextTable:
    rows = [
        [name, figure, value]
        for name, one in found.position_bias.items()
        for figure, value in {
            "Same winner in both orders": explained_rate(one.consistency),
            "First slot twice / second twice": f"{one.first_twice:,} / {one.second_twice:,}",
            "Share of choices for the first slot": (
                "undefined"
                if one.p is None
                else f"{percent(one.first_slot_share)}, p = {shown_p(one.p)}"
            ),
            "Right when the output came first": explained_rate(one.right_as_first),
            "Right when it came second": explained_rate(one.right_as_second),
            "Ties / undecided": f"{one.ties:,} / {one.undecided:,}",
        }.items()
    ]
    return TextTable("Position bias", ["Judge", "Figure", "Value"], rows, whole=True)


def _reviewers(found: CalibrationResult) -> Iterator[TextTable]:
    rows = [
        [name, shown_rate(one.unanimous), shown_figure(one.alpha, one.why)]
        for name, one in found.reviewers.items()
    ]
    yield TextTable("Between reviewers", ["Labels for", "Unanimous", "Krippendorff's alpha"], rows)
    rows = [
        [
            name,
            " and ".join(pair.reviewers),
            shown_rate(pair.agreement),
            shown_figure(pair.kappa, pair.why),
        ]
        for name, one in found.reviewers.items()
        for pair in one.pairs
    ]
    headers = ["Labels for", "Reviewers", "Agreement", "Kappa"]
    yield TextTable("Reviewers, pair by pair", headers, rows, detail=True)


def _shared_errors(found: CalibrationResult) -> TextTable:
    rows = [
        [
            " and ".join(one.judges),
            f"{one.n:,}",
            f"{one.both_wrong:,}",
            f"{one.expected_if_independent:,.1f}",
        ]
        for one in found.shared_errors
    ]
    headers = ["Judges", ">Cases", ">Both wrong", ">Expected if independent"]
    is_clean = not any(one.both_wrong for one in found.shared_errors)
    return TextTable("Judges that err together", headers, rows, detail=is_clean)


def _fitted(found: CalibrationResult) -> Iterator[TextTable]:
    def named(labels: Mapping[str, str]) -> str:
        return ", ".join(f"{name}: {label}" for name, label in labels.items())

    rows = [
        [
            named(cell.labels),
            f"{cell.failures:,}/{cell.cases:,}",
            f"{percent(cell.lower)} to {percent(cell.upper)}",
            cell.disposition,
        ]
        for cell in (found.table.cells if found.table else ())
    ]
    yield TextTable("The fitted table", ["Cell", ">Labelled fail", ">Bounds", "Disposition"], rows)
    rows = [[named(worse.labels), named(better.labels)] for worse, better in found.inversions]
    yield TextTable("Cells in the wrong order", ["Passes", "Is better, but does not"], rows)
