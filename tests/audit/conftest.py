import shutil

import pytest

from support.commands import Project
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import JudgeServer, verdict


@pytest.fixture(scope="session")
def graded_once(tmp_path_factory):
    def script(request):
        return (
            verdict("fail") if "Answer curt" in request.text and "helpful" in request.text else None
        )

    project = Project(tmp_path_factory.mktemp("graded"))
    write_contract(project, CHECKS + JUDGES)
    rows = [
        output("ok"),
        output("curt"),
        output("long", "word " * 100),
        output("leak", PLANTED_KEY),
    ]
    with JudgeServer(script) as server:
        project.use_judge(server)
        project.run("grade", project.write("a.jsonl", rows))
    return project.folder


@pytest.fixture
def graded(project, graded_once):
    """One run: "ok" passes, "curt" fails a judge, "long" a check, "leak" is vetoed."""
    shutil.copytree(graded_once, project.folder, dirs_exist_ok=True)
    return project
