"""A slow optional judge beside a fast required one, at one endpoint, on both hosts."""

import asyncio
import json
from collections import Counter
from contextlib import closing

import pytest

from support.commands import wait_until
from support.contracts import JUDGES, contract, output, write_contract
from support.grading import case
from support.judge_server import HANG, JudgeServer
from vetoline.schemas.records import JudgeGrade
from vetoline.streams.embedded.engine import Engine
from vetoline.streams.embedded.store import Store
from vetoline.streams.kafka.roles.judges import QUEUED_MAX


def is_slow(request):
    return "The output is helpful." in request.text


@pytest.mark.parametrize("sampling", [{}, {"maxJudgeCallsPerHour": 1000}])
def test_embedded_the_required_judge_finishes_while_the_slow_one_has_answered_nothing(
    tmp_path, sampling
):
    count, fast, finished = 100, [], asyncio.Event()

    async def script(request):
        if is_slow(request):
            await finished.wait()
        elif fast.append(request) or len(fast) == count:
            finished.set()

    async def decisions(engine):
        cases = [case(f"Answer {n}.", id=f"c{n}") for n in range(count)]
        return [one async for batch in engine.grade(cases) for one in batch.decisions]

    with JudgeServer(script) as server, closing(Store(tmp_path, create=True)) as store:
        judges = [one | {"base_url": server.url, "timeout_s": 20} for one in JUDGES]
        engine = Engine(contract(judges, optionalGraders=["helpful"], sampling=sampling), store)
        decided = asyncio.run(decisions(engine))
    assert Counter(grade.status for one in decided for grade in one.grades) == {"pass": 2 * count}
    assert server.most_open <= 16


def test_on_kafka_the_required_judge_goes_on_however_far_the_slow_one_is_behind(
    project, topics, judge
):
    def results():
        grades = (one.grade for one in topics.records("grades") if isinstance(one, JudgeGrade))
        return Counter((grade.grader, grade.evidence.get("code")) for grade in grades)

    judge.script = lambda request: HANG if is_slow(request) else None
    judges = [one | {"timeout_s": 600} for one in JUDGES]
    write_contract(project, judges, optionalGraders=["helpful"], timeoutSeconds=5)
    count = QUEUED_MAX + 100
    topics.put("outputs", [json.dumps(output(f"c{n}")).encode() for n in range(count)])
    worker = project.serve(*(f"--role={role}" for role in ("intake", "checks", "judges")))
    wait_until(lambda: results()["grounded", None] == count)
    assert results().keys() == {("grounded", None), ("helpful", "judge_behind")}
    assert results()["helpful", "judge_behind"] < 100
    assert 'The optional judge "helpful" cannot keep up' in worker.output
