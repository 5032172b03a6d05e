import asyncio
import os
import signal
import threading

import pytest
from openai.types.chat import ChatCompletion

from support.commands import wait_until
from support.docs import blocks
from support.judge_server import HANG, JudgeServer, failure
from vetoline.api import UserError, grade, grade_async

SHORT = [{"type": "length", "name": "short", "max": 5}]


def polite(server):
    rubric = {"rubric": "It is polite.", "model": "judge-1", "base_url": server.url}
    return [{"type": "label_model", "name": "polite", **rubric}]


def dispositions(decisions):
    return [decision.disposition for decision in decisions]


@pytest.mark.parametrize("example", blocks("python.md", "python"))
def test_the_pages_examples_run(example):
    names = {}
    exec(example, names)
    for name in names:
        if name.startswith("test_"):
            names[name]()


def test_a_repeated_output_has_a_decision_in_each_place():
    twice = {"id": "a", "output": "far too long"}
    assert dispositions(grade([twice, "fine", twice], SHORT)) == ["fail", "pass", "fail"]


def test_sampling_leaves_no_output_out():
    policy = {"policyId": "p", "sampling": {"rate": 0.01}}
    assert dispositions(grade(["fine"] * 50, SHORT, policy)) == ["pass"] * 50


def test_it_works_inside_a_running_loop_and_agrees_with_the_async_form():
    async def both():
        return grade(["fine"], SHORT), await grade_async(["fine"], SHORT)

    [blocking], [awaited] = asyncio.run(both())
    assert blocking.id == awaited.id


def test_it_takes_the_sdks_own_reply():
    message = {"role": "assistant", "content": "far too long"}
    choices = [{"index": 0, "finish_reason": "stop", "message": message}]
    reply = ChatCompletion(
        id="c-1", choices=choices, created=1, model="m", object="chat.completion"
    )
    [decision] = grade([reply], SHORT)
    assert (decision.case_id, decision.disposition) == ("c-1", "fail")


def test_files_are_read_and_nothing_is_left_behind(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("graders.json", SHORT)
    assert dispositions(grade(["fine"], "graders.json")) == ["pass"]
    assert [path.name for path in project.folder.iterdir()] == ["graders.json"]


def test_a_store_spares_the_judge_a_second_call(tmp_path):
    with JudgeServer() as server:
        for _ in range(2):
            assert dispositions(grade(["Thanks."], polite(server), store=tmp_path)) == ["pass"]
        assert len(server.requests) == 1


@pytest.mark.parametrize("truth", [bool, all, any])
def test_failing_decisions_cannot_be_taken_for_true(truth):
    with pytest.raises(TypeError, match="assert_passed"):
        truth(grade(["far too long for that grader"], SHORT))


def test_a_broken_judge_is_no_verdict():
    with JudgeServer(failure(400)) as server:
        assert dispositions(grade(["Thanks."], polite(server))) == ["incomplete"]


def test_an_unreadable_output_is_refused_before_any_call():
    with JudgeServer() as server:
        with pytest.raises(UserError, match=r"outputs\[1\] cannot be read"):
            grade(["Thanks.", {"unheard_of": 1}], polite(server))
        assert server.requests == []


@pytest.mark.parametrize(
    ("outputs", "graders", "message"),
    [
        ("one text", SHORT, "Put a single output in one"),
        (["fine"], [{"type": "lenght", "name": "n"}], r'graders\[0\].type.*mean "length"'),
    ],
)
def test_a_slip_is_named(outputs, graders, message):
    with pytest.raises(UserError, match=message):
        grade(outputs, graders)


def test_an_interrupt_ends_the_calls(request):
    # A shell starts background jobs with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with JudgeServer(HANG) as server:

        def interrupt():
            wait_until(lambda: server.open)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            grade(["Thanks."], polite(server))
        assert wait_until(lambda: server.open == 0)
