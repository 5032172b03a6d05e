"""The monitor's queues are those of `report`, and so of the console."""

import asyncio
import json
from contextlib import closing

import pytest

from support.contracts import CHECKS, output, write_contract
from support.grading import PLANTED_KEY
from vetoline.quality.monitor.queues import Queues
from vetoline.streams.embedded.log import StoreLog
from vetoline.streams.embedded.store import Store


def counted(project):
    with closing(Store(project.folder / ".vetoline")) as store, closing(Queues()) as queues:
        asyncio.run(queues.catch_up(StoreLog(store, 1)))
        found = {queue.route: queue.cases for queue in queues.queues}
    reported = json.loads(project.run("report", "--json").stdout)["queues"]
    assert found == {route: queue["cases"] for route, queue in reported.items()}
    return found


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
    assert counted(project) == {"audit": 1, "vetoes": 1, "uncertain": 1}
