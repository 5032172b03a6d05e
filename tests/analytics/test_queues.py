"""When a case leaves a queue."""

import pytest

from support.contracts import CHECKS, output, write_contract
from support.gating import Release
from support.grading import PLANTED_KEY


def counted(project):
    return {route: queue["cases"] for route, queue in project.json("report")["queues"].items()}


@pytest.fixture
def graded(project):
    def grade(**policy):
        write_contract(project, CHECKS, **policy)
        project.write("cases.jsonl", [output("leak", PLANTED_KEY), output("empty", " ")])
        project.run("grade", "cases.jsonl")

    return grade


def test_a_veto_waits_until_all_who_labelled_it_agree(project, graded):
    graded()
    project.run("label", "leak", "--as", "pass", "--by", "support-lead")
    assert counted(project) == {"vetoes": 1, "uncertain": 1}
    project.run("label", "leak", "--as", "fail", "--by", "support-lead")
    assert counted(project) == {"uncertain": 1}


def test_only_a_veto_waits_elsewhere_before_its_audit(project, graded):
    graded(sampling={"auditRate": 1})
    assert counted(project) == {"audit": 2, "vetoes": 1}
    project.run("label", "empty", "--as", "fail", "--by", "support-lead")
    assert counted(project) == {"audit": 2, "vetoes": 1}
    release = Release(project)
    release.label([one for one in release.audited() if one.case_id == "empty"], by="auditor")
    assert counted(project) == {"audit": 1, "vetoes": 1, "uncertain": 1}
