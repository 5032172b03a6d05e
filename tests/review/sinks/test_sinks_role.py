"""The role `sinks` in real workers, on a real broker."""

import asyncio
import json
import subprocess
import sys

import msgspec

from support.commands import wait_until
from support.contracts import CHECKS, output, write_contract
from support.docs import blocks
from support.grading import PLANTED_KEY
from support.receiver import Receiver
from support.sinks import SECRET
from vetoline.streams.kafka.log import KafkaLog


def hook(name, server, **settings):
    keys = {"url": server.url, "secret_env": "HOOK_SECRET", "routes": ["vetoes"]}
    return {"type": "webhook", "name": name, **keys, **settings}


def leaks(topics, *ids):
    topics.put("outputs", [json.dumps(output(id, PLANTED_KEY)).encode() for id in ids])


def case_ids(server):
    messages = (request.json for request in server.requests)
    return [one["data"]["case_id"] for one in messages if one["type"] != "ping"]


def serve(project, sinks, *args):
    write_contract(project, CHECKS)
    project.env["HOOK_SECRET"] = SECRET
    return project.serve("--sinks", project.write("sinks.json", sinks), *args)


def test_a_sink_that_is_down_holds_up_nothing_and_misses_nothing(project, topics):
    def picky(request):
        return 422 if request.json["data"].get("case_id") == "b" else 200

    with Receiver(picky) as up, Receiver(lambda request: 503) as down, Receiver() as new:
        sinks = [hook("up", up), hook("down", down)]
        worker = serve(project, sinks)
        topics.put("outputs", [json.dumps(output("ok")).encode()])
        leaks(topics, "a", "b", "c")
        topics.wait_for_decisions(4)
        wait_until(lambda: set(case_ids(up)) == {*"abc"} and down.requests)
        (letter,) = topics.wait_for("dead-letters", 1)
        assert (letter.cause, json.loads(letter.payload)["case_id"]) == ("sink_refused", "b")
        assert worker.stop() == 0

        down.script, down.requests, up.requests = lambda request: 200, [], []
        serve(project, [*sinks, hook("new", new)])
        leaks(topics, "d")
        wait_until(lambda: len(down.requests) >= 4 and up.requests and new.requests)
        assert sorted(case_ids(down)) == [*"abcd"]
        assert case_ids(up) == case_ids(new) == ["d"]


def test_a_stop_inside_a_batch_goes_on_from_the_record_in_hand(project, topics):
    ids = [f"c{n}" for n in range(12)]
    with Receiver(lambda request: 200 if len(server.requests) <= 2 else 503) as server:
        write_contract(project, CHECKS)
        project.serve()
        leaks(topics, *ids)
        topics.wait_for("reviews", len(ids))
        sinks = [hook("late", server, history=True)]
        worker = serve(project, sinks, "--role", "sinks").wait_for("is held")
        assert worker.stop() == 0
        taken = case_ids(server)[:2]

        server.script, server.requests = lambda request: 200, []
        serve(project, sinks, "--role", "sinks")
        wait_until(lambda: set(case_ids(server) + taken) == set(ids))
        assert len(server.requests) == len(ids) - 2


def test_the_manuals_subscriber_reads_the_json_topics(project, topics):
    code, prefix = blocks("sinks.md", "python")[1], topics.cluster.prefix
    assert len(code.splitlines()) <= 10
    code = code.replace("127.0.0.1:9092", topics.cluster.address).replace("my-tool", prefix)
    serve(project, [{"type": "json_topics"}])
    leaks(topics, "a")
    command = [sys.executable, "-c", code.replace("vetoline.", f"{prefix}.")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            assert subscriber.stdout.readline() == "open vetoes a\n"
        finally:
            subscriber.kill()
    (mirrored,) = wait_until(lambda: raw_records(topics, "dispositions-json"))
    decision = topics.decisions()["a"]
    assert mirrored.key.decode() == decision.case_key
    assert json.loads(mirrored.value) == msgspec.to_builtins(decision)


def raw_records(topics, name):
    async def read():
        log = KafkaLog(topics.cluster, {name: topics.layout["dispositions"]})
        return [raw async for batch in log.read_raw(name) for raw in batch]

    return asyncio.run(read())
