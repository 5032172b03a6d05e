"""Which decisions go for review, and what a review says."""

import asyncio

import msgspec

from support.contracts import CHECKS, contract
from support.grading import NOW, PLANTED_KEY, case
from vetoline.policy.resolver import Resolver
from vetoline.schemas.records import Override
from vetoline.streams.stages.checks import check_cases

LEAK, LONG = f"Use {PLANTED_KEY}.", "word " * 100


def resolved(cases, **policy):
    made = contract(CHECKS, **policy)
    plans = asyncio.run(check_cases(made, cases, NOW)).plans
    resolver, decided = Resolver({made.policy.ref.digest: made.policy}), {}
    return resolver.fold(enumerate(plans), decided), lambda r: resolver.fold([(10**6, r)], decided)


def override(decision, to):
    fields = {"owner": "security", "reason": "Revoked", "evidence": "SEC-1", "at": NOW}
    return Override(id=to, case_key=decision.case_key, amends=decision.id, to=to, **fields)


def test_a_review_stands_alone_and_is_masked():
    (review,) = resolved([case(LEAK), case("Fine.", id="fine")])[0].reviews
    assert (review.route, review.priority, review.owner) == ("vetoes", "urgent", "security")
    assert (review.reasons[0].grader, len(review.grades)) == ("secret_scan", 2)
    assert review.case["sample"]["output_text"].startswith("Use [MASKED:")
    assert PLANTED_KEY[8:24].encode() not in msgspec.json.encode(review)


def test_a_rule_routes_by_reason_and_slice_together():
    rule = {"route": "editors", "reasons": ["grader_failed"], "slices": {"language": ["de"]}}
    cases = [
        case(text, id=f"{name}-{language}", slices={"language": language})
        for name, text in (("long", LONG), ("short", "Fine."))
        for language in ("de", "en")
    ]
    done, _ = resolved(cases, routes=[rule | {"priority": "high", "owner": "support"}])
    reviews = [(r.case_id, r.route, r.priority, r.owner) for r in done.reviews]
    assert reviews == [("long-de", "editors", "high", "support")]


def test_an_override_withdraws_the_review_but_not_the_audit():
    done, fold = resolved([case(LEAK)], sampling={"auditRate": 1})
    reviews = fold(override(done.decisions[0], "pass")).reviews
    assert [(r.route, r.action) for r in reviews] == [("vetoes", "withdraw")]


def test_the_audit_takes_its_share_of_passes_and_failures_alike():
    cases = [case(LEAK if n % 2 else "Fine.", id=f"c{n}") for n in range(2000)]
    reviews = resolved(cases, sampling={"auditRate": 0.1})[0].reviews
    audits = [review for review in reviews if review.route == "audit"]
    for disposition in ("pass", "fail"):
        assert 70 < sum(review.disposition == disposition for review in audits) < 130
    assert {(review.priority, review.owner) for review in audits} == {("low", None)}
