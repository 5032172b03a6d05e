"""The whole flow on a real broker, through the commands that a user types."""

import asyncio
import json

from support.commands import json_lines, wait_until
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.history import check, sound_history
from support.judge_server import HANG, verdict
from vetoline.schemas import codec
from vetoline.schemas.records import Output, Timeout

WITHOUT_JUDGES = ("--role", "intake", "--role", "checks", "--role", "resolver")
TIMES = ("received_at", "decided_at", "grades_offset")


def timeless(decision):
    return {key: value for key, value in decision.items() if key not in TIMES}


def test_kafka_and_the_embedded_engine_make_the_same_decisions(project, topics):
    project.run("init")
    files = ("--graders", "graders-checks.yaml", "--policy", "policy-checks.json")
    project.run("grade", "traffic.jsonl", "--out", "out.jsonl", *files, exits=3)
    embedded = {line["case_id"]: timeless(line) for line in project.lines("out.jsonl")}

    worker = project.serve(*files)
    project.run("send", "traffic.jsonl")
    project.run("send", "traffic.jsonl")
    topics.wait_for("grades", 2 * len(embedded))
    topics.wait_for_decisions(len(embedded))
    assert worker.stop() == 0

    tailed = json_lines(project.run("tail", "dispositions", "--from-start", "--idle", 0.5).stdout)
    assert len(tailed) == len(embedded)
    assert {line["case_id"]: timeless(line) for line in tailed} == embedded
    routed = {(review.case_id, review.route) for review in topics.records("reviews")}
    assert routed == {(id, route) for id, line in embedded.items() for route in line["routes"]}
    assert len(sound_history(topics.log, []).decisions) == len(embedded)
    assert "vetoes[0]" in project.run("explain", "leaked-key").stdout


def test_stopped_judges_give_incomplete_and_their_return_revision_2(project, topics, judge):
    write_contract(project, CHECKS + JUDGES, timeoutSeconds=3)
    project.serve(*WITHOUT_JUDGES)
    rows = [output("ok"), output("leak", PLANTED_KEY)]
    project.run("send", project.write("a.jsonl", rows))

    first = sound_history(topics.log, rows).latest()
    leak, waited = first["leak"], first["ok"]
    assert (leak.disposition, leak.vetoed) == ("fail", True)
    assert [grade.status for grade in leak.grades] == ["fail", "pass", "skipped", "skipped"]
    (timeout,) = (r for r in topics.records("grades") if isinstance(r, Timeout))
    assert leak.decided_at < timeout.at == waited.decided_at
    assert (waited.disposition, waited.missing) == ("incomplete", ["grounded", "helpful"])

    project.serve("--role", "judges")
    topics.wait_for("dispositions", 3)
    second = sound_history(topics.log, rows).latest()["ok"]
    assert (second.revision, second.supersedes, second.disposition) == (2, waited.id, "pass")
    reviews = [(r.route, r.action) for r in topics.records("reviews") if r.case_id == "ok"]
    assert reviews == [("incomplete", "open"), ("incomplete", "withdraw")]
    assert len(judge.requests) == 2


def test_a_hanging_judge_holds_up_no_other_case_of_its_batch(project, topics, judge):
    judge.script = lambda request: HANG if "Answer slow" in request.text else None
    write_contract(project, CHECKS + JUDGES)
    rows = [output("slow"), *(output(f"c{n}") for n in range(9))]
    project.run("send", project.write("a.jsonl", rows))
    project.serve()
    assert "slow" not in topics.wait_for_decisions(9)
    _, violations = asyncio.run(check(topics.log, rows))
    assert set(violations) == {("lost", "slow"), ("undecided", "1 case(s)")}


def test_sigterm_finishes_the_judge_calls_in_hand_and_none_is_paid_for_twice(
    project, topics, judge
):
    judge.script = verdict("pass", delay_s=0.5)
    write_contract(project, CHECKS + [{**one, "concurrency": 4} for one in JUDGES])
    rows = [output(f"c{n}") for n in range(200)]
    project.run("send", project.write("a.jsonl", rows))
    worker = project.serve()
    wait_until(lambda: judge.requests)
    assert worker.stop() == 0
    assert len(judge.requests) < 100

    judge.script = None
    project.serve()
    assert {d.disposition for d in sound_history(topics.log, rows).latest().values()} == {"pass"}
    assert len(judge.requests) == 400


def test_unreadable_records_become_dead_letters_and_the_stream_goes_on(project, topics):
    write_contract(project, CHECKS)
    avro = codec.encode(Output(id="avro", sample={"output_text": "Hello."}))
    good = json.dumps(output("json", "all done \ud83c")).encode()
    bad = [b"{broken", b"\xff\xfe", avro[:-3], b""]
    topics.put("outputs", [*bad[:3], avro, bad[3], good])
    topics.put("grades", [b"junk", avro])
    project.serve()

    assert set(topics.wait_for_decisions(2)) == {"avro", "json"}
    letters = topics.wait_for("dead-letters", 6)
    found = {letter.position.partition(".")[2]: letter.cause for letter in letters}
    assert found == {
        "outputs:0:0": "not_json",
        "outputs:0:1": "not_utf8",
        "outputs:0:2": "bad_avro",
        "outputs:0:4": "not_json",
        "grades:0:0": "not_avro",
        "grades:0:1": "wrong_record",
    }
    sound_history(topics.log, [*bad, json.loads(good)])


def test_a_planted_key_stays_in_the_raw_topics(project, topics, judge):
    judge.script = verdict("abstain", reason=f"I saw {PLANTED_KEY}.")
    rubric = {"evidence": {"question": "{{item.question}}", "output": "{{sample.output_text}}"}}
    write_contract(project, [CHECKS[1], {**JUDGES[0], **rubric}])
    text = f"Use {PLANTED_KEY}."
    row = output(text, text, slices={"tenant": text}, source={"url": text}, conversation_id=text)
    row["item"] = {"question": text, PLANTED_KEY: 1}
    worker = project.serve()
    topics.put("outputs", [json.dumps(row).encode(), f"{{{PLANTED_KEY}".encode()])
    (decision,) = topics.wait_for_decisions(1).values()
    topics.wait_for("dead-letters", 1)
    worker.stop()

    published = ("judge-requests", "grades", "dispositions", "reviews", "policies")
    seen = [repr(topics.wait_for(topic, 1)) for topic in published]
    seen += judge.requests[0].text, worker.output
    seen.append(project.run("explain", decision.case_key, "--full").stdout)
    assert [text for text in seen if PLANTED_KEY[8:24] in text] == []
    assert PLANTED_KEY in repr(topics.records("cases"))
