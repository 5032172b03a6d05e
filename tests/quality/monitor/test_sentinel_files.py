import asyncio
import json
import shutil

import pytest

from support.contracts import CHECKS, output, write_contract
from support.docs import blocks
from vetoline.cli.commands.init import STARTER
from vetoline.quality.monitor.rounds import round_of
from vetoline.schemas import times
from vetoline.schemas.cases import as_output, make_case
from vetoline.schemas.errors import UserError
from vetoline.streams.contract_files import load_contract
from vetoline.streams.stages.checks import check_cases

GOOD = output("s", labels={"brevity": "pass"})


def load(project, rows):
    write_contract(project, CHECKS, sentinels={"file": "s.jsonl"})
    if rows is not None:
        project.write("s.jsonl", rows)
    return load_contract(project.folder / "graders.json", project.folder / "policy.json")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([GOOD, output("bare")], '"bare": it has no label'),
        ([output("s", labels={"brevty": "pass"})], 'no grader. Did you mean "brevity"'),
        ([output("s", labels={"brevity": "maybe"})], "not a verdict"),
        ([output("s", labels={"brevity": ["pass", "fail"]})], "give no verdict"),
        ([GOOD, GOOD], "used twice"),
        ([{**GOOD, "id": f"s{n}"} for n in range(201)], "more than 200"),
        (json.dumps(GOOD) + '\n{"id": \n', "cannot be read"),
        ("", "s.jsonl"),
        (None, "no such file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_set_is_an_error_at_load(project, rows, message):
    with pytest.raises(UserError, match=message) as raised:
        load(project, rows)
    assert "--ignore-label" not in str(raised.value)


def test_each_round_is_new_and_no_output_can_be_taken_for_a_sentinel(project):
    sentinels = load(project, [GOOD]).sentinels
    (first,), (second,) = (round_of(sentinels, f"2030-01-31T09:00:0{n}.000Z") for n in range(2))
    assert first.id != second.id and first.case_key != second.case_key
    forged = make_case({**as_output(first), "sentinel": True}, "", times.now())
    assert not forged.sentinel and forged.case_key != first.case_key


def test_the_starters_checks_agree_with_its_sentinels_and_every_judge_is_asked(tmp_path):
    folder = shutil.copytree(STARTER, tmp_path / "starter")
    policy = json.loads((folder / "policy.json").read_text())
    policy["sentinels"] = {"file": str(folder / "sentinels.jsonl")}
    contract = load_contract(folder / "graders.yaml", policy)
    cases = round_of(contract.sentinels, times.now())
    plans, requests = asyncio.run(check_cases(contract, cases, times.now()))
    assert len(requests) == len(cases) * len(contract.judges)
    for case, plan in zip(cases, plans, strict=True):
        for grade in plan.grades:
            if grade.grader not in plan.awaited:
                assert grade.status == case.labels.get(grade.grader, "pass"), case.id


def test_the_pages_examples_load(project):
    setting, row = blocks("monitoring.md", "json")
    (graders,) = blocks("policy.md", "yaml")
    project.write("sentinels.jsonl", row)
    project.write("policy.json", {"policyId": "page", **json.loads(setting)})
    assert (
        len(load_contract(STARTER / "graders.yaml", project.folder / "policy.json").sentinels) == 1
    )
    contract = load_contract(project.folder / project.write("graders.yaml", graders))
    assert list(contract.policy.rules.criteria) == ["promises"]
