"""Replay, archives, retries and dead letters on a real broker."""

import asyncio
import json

from msgspec.structs import replace
from standardwebhooks import Webhook

from support.auditing import all_records
from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, output, policy, write_contract
from support.expiring import ends, expire
from support.grading import NOW, PLANTED_KEY
from support.judge_server import failure
from support.receiver import Receiver
from support.sinks import SECRET
from vetoline.schemas import codec
from vetoline.schemas.cases import dead_letter
from vetoline.schemas.errors import Unreadable
from vetoline.schemas.records import Output
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.topics import admin_client, ensure_topics, read_layout

OK = {"output_text": "Hello.", "output_tools": []}


def put(topics, *rows):
    topics.put("outputs", [json.dumps(row).encode() for row in rows])


def make_anew(topics, topic):
    async def delete():
        async with admin_client(topics.cluster) as admin:
            await admin.delete_topics([topics.cluster.name(Topic(topic))])

    asyncio.run(delete())
    wait_until(lambda: topic not in asyncio.run(read_layout(topics.cluster)))
    asyncio.run(ensure_topics(topics.cluster))


def test_an_outage_is_retried_shadowed_and_proved_beside_running_workers(project, topics, judge):
    judge.script = lambda request: failure(400) if "helpful" in request.text else None
    write_contract(project, CHECKS + JUDGES)
    project.serve()
    put(topics, *(output(f"c{n}") for n in range(6)), output("leak", PLANTED_KEY))
    topics.wait_for_decisions(7)
    rule = {"grader": "helpful", "when": "pass", "reason": "too_good"}
    project.write("new.json", policy(CHECKS + JUDGES, reviewRules=[rule]))
    following = project.start("replay", "--policy", "new.json", "--follow")

    judge.reset()
    assert project.json("retry")["retried"] == 6
    topics.wait_for("dispositions", 13)
    revised = [(d.revision, d.disposition) for d in topics.decisions().values() if not d.vetoed]
    assert revised == [(2, "pass")] * 6
    assert ["The output is helpful" in request.text for request in judge.requests] == [True] * 6

    shadows = topics.wait_for("shadows", 13)
    assert following.stop() == 0
    assert [(s.was, s.now) for s in shadows if s.revision == 2] == [("pass", "review")] * 6
    assert "uncertain" not in {review.route for review in topics.records("reviews")}
    proof = project.json("replay")
    assert (proof["checked"], proof["differences"]) == (13, [])

    leak = topics.decisions()["leak"]
    topics.put("dispositions", [codec.encode(leak)], leak.case_key)
    assert project.json("replay", "leak")["checked"] == 1
    topics.put("dispositions", [codec.encode(replace(leak, disposition="pass"))], leak.case_key)
    (difference,) = project.json("replay", exits=1)["differences"]
    assert (difference["case_id"], difference["fields"]) == ("leak", ["disposition"])


def test_an_archive_keeps_within_reach_what_retention_takes(project, topics):
    write_contract(project, CHECKS)
    worker = project.serve()
    put(topics, *(output(f"old{n}") for n in range(8)))
    topics.wait_for_decisions(8)
    project.run("archive", "kept")
    old = {topic: ends(topics, topic) for topic in ("cases", "grades", "dispositions")}
    signed = ("--owner", "support-lead", "--reason", "Wrong", "--evidence", "T-1")
    project.run("override", "old0", "--to", "fail", *signed)
    put(topics, output("old1"), *(output(f"new{n}") for n in range(4)))
    topics.wait_for_decisions(12)
    topics.wait_for("grades", 14)
    assert worker.stop() == 0

    expire(topics, "grades", old["grades"])
    proof = project.json("replay")
    assert (proof["checked"], proof["out_of_reach"], proof["removed"]) == (4, 9, {"grades": 8})
    assert "out of reach" in project.run("replay", "old2", exits=3).stdout
    for topic in ("cases", "dispositions"):
        expire(topics, topic, old[topic])
    proof = project.json("replay")
    assert (proof["checked"], proof["differences"]) == (4, [])

    assert project.json("archive", "kept")["removed"] == {}
    assert project.json("replay", "--store", "kept")["checked"] == 13
    assert project.json("explain", "old0", "--store", "kept")["revision"] == 2
    assert project.json("archive", "late")["removed"] == dict.fromkeys(old, 8)
    assert project.json("replay", "--store", "late") == proof
    kept = [entry.record for entry in all_records(project.folder / "late")["dispositions"]]
    assert sorted(kept, key=str) == sorted(topics.records("dispositions"), key=str)


def test_a_decision_is_absent_only_once_the_resolver_is_past_its_grades(project, topics):
    write_contract(project, CHECKS)
    project.serve("--role", "intake", "--role", "checks")
    put(topics, output("a"), output("b"))
    topics.wait_for("grades", 2)
    proof = project.json("replay")
    assert (proof["checked"], proof["pending"], proof["differences"]) == (0, 2, [])

    resolver = project.serve("--role", "resolver")
    topics.wait_for_decisions(2)
    assert resolver.stop() == 0
    make_anew(topics, "dispositions")
    differences = project.json("replay", exits=1)["differences"]
    assert {(d["case_id"], d["kind"]) for d in differences} == {("a", "absent"), ("b", "absent")}


def test_each_kind_of_dead_letter_is_sent_again_once(project, topics):
    write_contract(project, CHECKS)
    project.env["HOOK_SECRET"] = SECRET
    with Receiver(lambda request: 200 if request.json["type"] == "ping" else 422) as hook:
        sink = {"type": "webhook", "name": "hook", "url": hook.url, "secret_env": "HOOK_SECRET"}
        project.write("sinks.json", [{**sink, "routes": ["vetoes"]}])
        project.serve("--sinks", "sinks.json")
        put(topics, {"id": "strange", "reply": "Yes."}, output("leak", PLANTED_KEY))
        topics.put("overrides", [b'{"reply": "This is no output."}'])
        topics.wait_for("dead-letters", 3)
        # As older workers would have left them.
        problem = Unreadable("unknown_schema", "not one of this release's")
        (case,) = topics.records("cases")
        newer = [
            ("intake", "outputs", Output(id="avro", sample={"output_text": "Hello."})),
            ("checks", "cases", replace(case, id="newer", case_key="a" * 32, sample=OK)),
        ]
        letters = (
            dead_letter(problem, codec.encode(one), f"{topics.cluster.prefix}.{t}:0:9", stage, NOW)
            for stage, t, one in newer
        )
        topics.put("dead-letters", [codec.encode(letter) for letter in letters])

        hook.script, hook.requests = lambda request: 200, []
        resending = ("retry", "--dead-letters", "--map", "output=reply", "--sinks", "sinks.json")
        first, second = project.json(*resending, exits=3), project.json(*resending, exits=3)
        assert [(one["sent"], one["left"]) for one in (first, second)] == [(4, 1), (0, 1)]
        (sent,) = hook.requests
        assert Webhook(SECRET).verify(sent.body, sent.headers)["data"]["case_id"] == "leak"
    wait_until(lambda: set(topics.decisions()) == {"leak", "strange", "avro", "newer"})
    (left,) = project.json("retry", "--dead-letters", "--list")["dead_letters"]
    assert left["cause"] == "bad_override"
