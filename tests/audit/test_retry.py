"""Retries and dead letters on a store."""

import asyncio
import json

from support.auditing import opened, stored
from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, output, policy, write_contract
from support.grading import NOW, PLANTED_KEY
from support.judge_server import failure, verdict
from vetoline.audit.shadowing import shadow_results
from vetoline.schemas.records import Replacement
from vetoline.streams.log import LastDecisions


def helpful_is_down(request):
    return failure(400) if "helpful" in request.text and "Answer ok" not in request.text else None


def after_an_outage(project, judge):
    judge.script = helpful_is_down
    write_contract(project, CHECKS + JUDGES)
    rows = [output("ok"), output("a"), output("b")]
    project.run("grade", project.write("a.jsonl", rows), exits=3)
    judge.reset()


def revisions(project, case_id):
    return [d.disposition for d in stored(project, "dispositions") if d.case_id == case_id]


def test_only_the_missing_graders_are_called_and_the_revision_replays(project, judge):
    after_an_outage(project, judge)
    listed = project.json("retry", "--list")["incomplete"]
    assert [(one["case_id"], [*one["missing"]]) for one in listed] == [
        ("a", ["helpful"]),
        ("b", ["helpful"]),
    ]
    assert project.json("retry", "a")["dispositions"] == {"pass": 1}
    judge.script = verdict("fail")
    assert project.json("retry")["dispositions"] == {"fail": 1}
    assert project.json("retry")["incomplete"] == 0

    assert ["The output is helpful" in request.text for request in judge.requests] == [True, True]
    assert revisions(project, "a") == ["incomplete", "pass"]
    reviews = [(r.route, r.action) for r in stored(project, "reviews") if r.case_id == "a"]
    assert reviews == [("incomplete", "open"), ("incomplete", "withdraw")]
    assert project.json("replay")["checked"] == 5


def test_a_replaced_case_is_neither_retried_nor_shadowed(project, judge):
    after_an_outage(project, judge)
    _, a, b = stored(project, "dispositions")

    async def replace_a_by_b():
        async with opened(project.folder / ".vetoline") as log:
            last = LastDecisions({a.case_key: a}, partition=1, read_to=3)
            await log.revise([Replacement(a.case_key, b.case_key, NOW)], last)

    asyncio.run(replace_a_by_b())
    assert [one["case_id"] for one in project.json("retry", "--list")["incomplete"]] == ["b"]
    project.write("lax.json", policy(CHECKS, optionalGraders=[g["name"] for g in JUDGES]))
    shadowed = project.json("replay", "--policy", "lax.json")
    assert (shadowed["checked"], [d["case_id"] for d in shadowed["differences"]]) == (2, ["b"])

    async def shadowed_ids():
        async with opened(project.folder / ".vetoline") as log:
            return [s.case_id async for s in shadow_results(log, shadowed["policy"]["digest"])]

    assert asyncio.run(shadowed_ids()) == ["ok", "b"]


def test_a_retry_during_the_outage_exits_3(project, judge):
    after_an_outage(project, judge)
    judge.script = helpful_is_down
    assert project.json("retry", exits=3)["dispositions"] == {"incomplete": 2}
    assert project.json("replay")["differences"] == []


def test_a_missing_grader_may_be_mended_but_versions_are_never_mixed(project, judge):
    after_an_outage(project, judge)
    mended = {**JUDGES[1], "model": "right-name"}
    write_contract(project, [*CHECKS, {**JUDGES[0], "model": "other"}, mended])
    refused = project.run("retry", "--json", exits=3)
    assert json.loads(refused.stdout)["other_graders"] == 2
    assert "--graders" in refused.stderr

    write_contract(project, [*CHECKS, JUDGES[0], mended])
    assert project.json("retry")["dispositions"] == {"pass": 2}
    assert [request.body["model"] for request in judge.requests] == ["right-name"] * 2
    assert project.json("replay")["checked"] == 5
    assert project.json("explain", "a")["grades"][-1]["saw"]


def test_a_check_that_errs_again_makes_no_revision_and_its_veto_calls_no_judge(project, judge):
    check = {"type": "string_check", "name": "same", "severity": "critical", "operation": "eq"}
    check |= {"input": "{{sample.output_text}}", "reference": "{{item.questoin}}"}
    judge.script = helpful_is_down
    write_contract(project, [check, JUDGES[1]])
    project.run("grade", project.write("a.jsonl", [output("ok"), output("a")]), exits=3)
    judge.reset()
    assert project.json("retry", "ok", exits=3)["erred_again"] == 1

    write_contract(project, [{**check, "reference": "{{item.question}}"}, JUDGES[1]])
    assert project.json("retry")["dispositions"] == {"fail": 2}
    assert revisions(project, "ok") == ["incomplete", "fail"]
    assert judge.requests == []


def test_an_override_made_during_a_retry_stands(project, judge):
    after_an_outage(project, judge)
    released = project.folder / "released"

    async def held(request):
        while not released.exists():
            await asyncio.sleep(0.05)

    judge.script = held
    retrying = project.start("retry", "a")
    wait_until(lambda: judge.requests)
    signed = ("--owner", "support-lead", "--reason", "Wrong", "--evidence", "T-1")
    project.run("override", "a", "--to", "fail", *signed)
    released.touch()
    assert retrying.process.wait(60) == 0
    assert revisions(project, "a") == ["incomplete", "fail", "fail"]
    assert project.json("replay")["differences"] == []


def test_dead_letters_are_listed_masked_and_join_their_run_once(project):
    write_contract(project, CHECKS)
    strange = {"id": "strange", "reply": PLANTED_KEY, PLANTED_KEY: 1}
    lines = [json.dumps(row) for row in (output("ok"), strange, strange)]
    project.run("grade", project.write("a.jsonl", "\n".join([*lines, "{broken"])), exits=3)
    listing = project.run("retry", "--dead-letters", "--list", "--json").stdout
    letters = json.loads(listing)["dead_letters"]
    assert [one["cause"] for one in letters] == ["unknown_shape", "unknown_shape", "not_json"]
    unmapped = project.run("retry", "--dead-letters", exits=3)
    assert "--map output=" in unmapped.stderr
    assert PLANTED_KEY[8:24] not in listing + unmapped.stderr

    mapped = ("retry", "--dead-letters", "--map", "output=reply")
    write_contract(project, CHECKS[1:])
    assert "other graders" in project.run(*mapped, exits=2).stderr
    write_contract(project, CHECKS)
    assert "nobody" in project.run(*mapped, "nobody", exits=2).stderr
    assert project.json(*mapped, letters[0]["id"][:12])["dispositions"] == {"fail": 1}
    rest = project.json(*mapped, exits=3)
    assert (rest["sent"], rest["cases"], rest["left"]) == (1, 0, 1)
    assert project.json("retry", "--dead-letters", "--list")["dead_letters"] == letters[2:]
    assert project.json("replay")["checked"] == 2
