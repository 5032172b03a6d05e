"""Live traces, from `/v1/traces` to their verdicts."""

import json
import random
from urllib.request import Request, urlopen

from support.commands import wait_until
from support.contracts import write_contract
from support.gating import Release, codes
from support.history import sound_history
from support.traces import TOOLS, agent_trace, otlp, span, tool
from vetoline.schemas.spans import Receipt
from vetoline.streams.kafka.local import free_port

TURNS = {
    "a1" * 16: ["check_eligibility", "issue_refund"],
    "b2" * 16: ["issue_refund"],
    "c3" * 16: ["check_eligibility", "delete_account", "issue_refund"],
    "d4" * 16: [],
}
GOOD, SKIPPED, ROGUE, CHAT = TURNS


def post(port, requests):
    for one in requests:
        address, headers = (
            f"http://127.0.0.1:{port}/v1/traces",
            {"Content-Type": "application/json"},
        )
        with urlopen(Request(address, json.dumps(one).encode(), headers)) as reply:
            assert reply.status == 200


def vetoed(history):
    return {case_id for case_id, decision in history.latest().items() if decision.vetoed}


def test_spans_in_any_order_through_a_kill_give_each_turn_once_and_a_late_one_revises_it(
    project, topics
):
    write_contract(project, [TOOLS])
    requests = [otlp([one]) for trace, tools in TURNS.items() for one in agent_trace(trace, tools)]
    sent = random.Random(1).sample([*requests, *requests[::3]], len(requests) + len(requests[::3]))
    port = free_port()
    options = ("--http", port, "--trace-wait", 1)
    worker = project.serve(*options)
    post(port, sent[: len(sent) // 2])
    worker.kill()
    worker = project.serve(*options)
    post(port, sent[len(sent) // 2 :])
    assert vetoed(sound_history(topics.log, sent)) == {SKIPPED, ROGUE}
    assert project.json("report")["cases"] == 4

    # The spans that it joins are read back from the topic.
    assert worker.stop() == 0
    project.serve(*options)
    late = [otlp([span(20, 1, tool("delete_account", "c9"), trace=GOOD)])]
    late.append(otlp([span(21, 1, tool("check_eligibility", "c0"), 1.5, trace=SKIPPED)]))
    post(port, late)
    history = sound_history(topics.log, sent + late)
    assert vetoed(history) == {GOOD, ROGUE}
    assert project.json("report")["cases"] == 4
    withdrawn = [one for one in topics.records("reviews") if one.action == "withdraw"]
    assert history.latest()[SKIPPED].replaces in {one.case_key for one in withdrawn}


def test_an_open_trace_is_pending_and_a_turn_that_was_left_out_counts_once(project, topics):
    write_contract(project, [TOOLS], sampling={"rate": 0})
    *steps, root = agent_trace(GOOD, TURNS[GOOD])
    port = free_port()
    project.serve("--http", port, "--trace-wait", 0)
    post(port, [otlp(steps)])
    assert project.json("gate", exits=1)["not_taken_in"] == 1
    post(port, [otlp([root]), otlp(agent_trace(ROGUE, TURNS[ROGUE]))])
    topics.wait_for_decisions(1)
    wait_until(lambda: sum(isinstance(one, Receipt) for one in topics.records("spans")) == 2)
    assert [project.json("report")[key] for key in ("cases", "screened")] == [1, 1]
    post(port, [otlp([span(20, 1, tool("delete_account", "c9"), trace=GOOD)])])
    assert topics.wait_for_decisions(2)[GOOD].vetoed
    assert [project.json("report")[key] for key in ("cases", "screened")] == [2, 0]


def test_calls_without_their_text_count_against_the_gate_once(project, topics):
    write_contract(project, [TOOLS])
    port = free_port()
    project.serve("--http", port, "--trace-wait", 1)
    bare = span(1, None, {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"})
    call = {"call_type": "completion", "status": "success", "response": "redacted-by-litellm"}
    for _ in range(2):
        post(port, [otlp([bare]), otlp(agent_trace(CHAT, []))])
        body = json.dumps({**call, "messages": []}).encode()
        address = f"http://127.0.0.1:{port}/v1/outputs"
        urlopen(Request(address, body, {"Content-Type": "application/json"})).close()
    topics.wait_for("totals", 3)
    found = Release(project).gate()
    assert "unreadable" in codes(found) and found["skipped"] == {"no_text": 1, "redacted": 1}
