"""The shortcuts that a batch takes give what one case at a time would."""

import asyncio

from msgspec.structs import replace

from support.contracts import CHECKS, policy
from support.credentials import AWS_KEY_ID
from vetoline.policy.decisions import FirstDecisions, decide
from vetoline.schemas.cases import make_case
from vetoline.streams.contract_files import load_contract
from vetoline.streams.stages.checks import check_cases

NOW = "2026-01-31T12:00:00.000Z"


def varied_case(number):
    texts = ["Fine.", "Also fine.", "", "word " * 100, f"Use {AWS_KEY_ID}.", "Good.", "Yes."]
    record = {
        "id": AWS_KEY_ID if number == 20 else f"c{number}",
        "sample": {"output_text": texts[number % 7], **({"cut_off": True} if number == 8 else {})},
        "slices": {"language": ["en", "fi", "de"][number % 3]} if number % 5 else {},
        "conversation_id": f"talk-{number % 4}",
        "source": {"trace_id": f"t{number}"},
    }
    case = make_case(record, "here", f"2026-01-31T11:00:{number % 60:02}.000Z")
    return replace(
        case, probability=1 / (1 + number % 2), sentinel=number == 15, replaces=f"{number:032x}"
    )


def test_a_batch_gets_the_plans_and_decisions_that_each_case_gets_alone():
    routes = [{"route": "finnish", "slices": {"language": ["fi"]}}]
    contract = load_contract(CHECKS, policy(CHECKS, routes=routes, sampling={"auditRate": 0.3}))
    cases = [varied_case(number) for number in range(120)]
    plans = asyncio.run(check_cases(contract, cases, NOW)).plans
    assert plans == [asyncio.run(check_cases(contract, [one], NOW)).plans[0] for one in cases]
    assert AWS_KEY_ID not in plans[20].case_id

    # An erasure leaves a plan with routes and no excerpt.
    plans += [replace(plan, excerpt={}) for plan in plans]
    first = FirstDecisions({contract.policy.ref.digest: contract.policy})
    alone = [decide(contract.policy, p, p.grades, None, None, NOW, n) for n, p in enumerate(plans)]
    assert [first.of(plan, n) for n, plan in enumerate(plans)] == alone
    assert {route for one in alone for route in one.routes} >= {"audit", "finnish", "vetoes"}
