import json

import pytest

from support.contracts import CHECKS, JUDGES, contract, write_contract
from support.grading import NOW, PLANTED_KEY
from vetoline.cli.commands.init import STARTER
from vetoline.policy.policy import Policy
from vetoline.schemas.errors import UserError
from vetoline.streams.contract_files import load_contract

GRADERS = CHECKS + JUDGES


def veto(grader="secret_scan", when="detected"):
    return {"grader": grader, "when": when, "reason": "leak"}


def load(project, **keys):
    write_contract(project, GRADERS, **keys)
    return load_contract(project.folder / "graders.json", project.folder / "policy.json")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"vetos": []}, ['"vetos"', 'Did you mean "vetoes"']),
        ({"vetoes": [veto(when="found")]}, ["vetoes[0].when", '"clean", "detected"']),
        ({"vetoes": [veto(when="abstain")]}, ["vetoes[0].when", "never gives"]),
        ({"reviewRules": [veto("secrets_scan")]}, ["reviewRules[0].grader", 'mean "secret_scan"']),
        ({"vetoes": [{"grader": "secret_scan"}]}, ["vetoes[0]", '"when" is missing']),
        ({"optionalGraders": ["secret_scan"]}, ["optionalGraders[0]", "cannot be optional"]),
        ({"optionalGraders": ["brevty"]}, ["optionalGraders[0]", '"brevity"']),
        ({"requiredGraders": ["brevity", "brevity"]}, ["requiredGraders[1]", "twice"]),
        ({"aggregate": {"criteria": ["tone"]}}, ["aggregate.criteria[0]", '"tone"']),
        ({"aggregate": {"criteria": ["helpful"], "method": "mean"}}, ["precalibrated-table"]),
        ({"timeoutSeconds": 0}, ["timeoutSeconds"]),
        ({"sampling": {"rate": 20}}, ["sampling.rate", "1"]),
        ({"routes": [{"route": "x", "reasons": ["leek"]}]}, ["routes[0].reasons", '"leek"']),
    ],
)
def test_a_broken_policy_names_its_file_key_and_cure(project, keys, said):
    with pytest.raises(UserError) as raised:
        load(project, **keys)
    assert [part for part in ["policy.json", *said] if part not in str(raised.value)] == []


def test_the_starter_policy_requires_what_it_names_and_what_is_critical():
    rules = load_contract(STARTER / "graders.yaml", STARTER / "policy.json").policy.rules
    assert set(rules.severities) - set(rules.required) == {"brevity"}


def test_with_no_policy_file_every_grader_is_required(project):
    write_contract(project, GRADERS)
    rules = load_contract(project.folder / "graders.json").policy.rules
    assert set(rules.required) == {grader["name"] for grader in GRADERS}


def test_a_table_may_be_a_file_beside_the_policy(project):
    cell = {"labels": {"helpful": "pass"}, "disposition": "pass", "cases": 99}
    project.write("table.json", {"cells": [cell]})
    aggregate = {"criteria": ["helpful"], "table": "table.json"}
    assert load(project, aggregate=aggregate).policy.rules.aggregate.table.cells[0].cases == 99


def test_the_digest_covers_only_what_shapes_a_decision():
    def digest(graders=GRADERS, **keys):
        return contract(graders, **{"vetoes": [veto()], **keys}).policy.ref.digest

    reowned = [{**grader, "owner": "another team"} for grader in GRADERS]
    alike = {
        digest(),
        digest(reowned, policyId="renamed", gate={"minPassRate": 0.9}, sampling={"rate": 0.5}),
        digest(vetoes=[veto(when="DETECTED")], timeoutSeconds=300),
    }
    milder = [{**grader, "severity": "info"} for grader in GRADERS]
    different = {digest(vetoes=[]), digest(timeoutSeconds=5), digest(milder)}
    assert (len(alike), len(alike | different)) == (1, 4)


def test_a_logged_policy_has_the_rules_that_it_was_logged_with():
    original = contract(GRADERS, vetoes=[veto()], routes=[{"route": "x", "slices": {"a": 1}}])
    logged = Policy.from_definition(original.definitions(NOW)[-1])
    assert (logged.rules, logged.ref) == (original.policy.rules, original.policy.ref)


def test_logged_definitions_hold_no_credential():
    judge = {**JUDGES[0], "base_url": "http://me:hunter2@127.0.0.1:1/v1?key=hunter2"}
    judge["rubric"] = f"It never says {PLANTED_KEY}."
    scan = {**CHECKS[0], "allow": [PLANTED_KEY]}
    logged = json.dumps([one.body for one in contract([scan, judge]).definitions(NOW)])
    assert [secret for secret in ("hunter2", PLANTED_KEY) if secret in logged] == []


def test_a_secret_scan_can_veto_unless_it_says_otherwise():
    scan = {"type": "secret_scan", "name": "keys"}
    assert load_contract([scan]).policy.rules.vetoing() == ["keys"]
    assert load_contract([scan | {"severity": "major"}]).policy.rules.vetoing() == []
