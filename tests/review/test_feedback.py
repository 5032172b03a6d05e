"""Users' feedback: on a store, in its archive, and from clients of a real broker."""

import json
import shlex
from collections import Counter
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import duckdb
import pytest
from click.testing import CliRunner

from support.commands import json_lines, wait_until
from support.contracts import CHECKS, contract, output, write_contract
from support.docs import blocks
from support.grading import NOW, PLANTED_KEY
from support.receiver import Receiver
from support.sinks import SECRET
from vetoline.cli.main import vetoline
from vetoline.schemas import times
from vetoline.schemas.errors import Unreadable, UserError
from vetoline.schemas.feedback import make_feedback
from vetoline.schemas.topics import Topic
from vetoline.streams.embedded.store import Store
from vetoline.streams.kafka.local import free_port

SENT, SCALES = map(json.loads, blocks("feedback.md", "json"))
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
WORD = "zyzzogeton"
# Its id is masked in decisions.
CARD = "card 4111 1111 1111 1111"
ROWS = [
    output("refund-ok", source={"trace_id": TRACE, "user_id": "u-1042"}),
    output("fine", slices={"language": "fi"}),
    output(CARD),
    output("long", "word " * 100),
]
ROUTES = [{"route": "feedback", "owner": "support"}]
ERASE = "--by desk --reason request"


class Commands:
    """They run in this process, which saves a second of imports for each."""

    def __init__(self, project):
        self.env = project.env

    def __call__(self, line, exits=(0,)):
        done = CliRunner().invoke(vetoline, shlex.split(line), env=self.env, catch_exceptions=False)
        assert done.exit_code in exits, done.output
        return done.stdout

    def json(self, line, exits=(0,)):
        return json.loads(self(f"{line} --json", exits))

    def counts(self, options=""):
        """As in the report: by name and disposition, how many were given and were negative."""
        return {
            (name, state): (one["count"], one["negative"])
            for name, own in self.json(f"report {options}")["feedback"].items()
            for state, one in {**own["dispositions"], None: own["no_case"]}.items()
            if one["count"]
        }

    def reviews(self):
        reviews = json_lines(self("tail reviews --from-start"))
        return [review for review in reviews if review["route"] == "feedback"]

    def actions(self):
        return [(review["case_id"][:9], review["action"]) for review in self.reviews()]

    def queued(self):
        return self.json("report")["queues"].get("feedback", {"cases": 0})["cases"]


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    write_contract(project, CHECKS, routes=ROUTES, gate={"minPassRate": 0.1}, **SCALES)
    project.write("a.jsonl", ROWS)
    return Commands(project)


def made(**fields):
    return make_feedback({"ref": "a", "name": "n", **fields}, NOW, lambda x: x, lambda x: x)


@pytest.mark.parametrize(
    ("sent", "kept"), [(" Down", "down"), (False, "false"), (2, "2"), ("2.0", "2"), (0.5, "0.5")]
)
def test_a_value_has_one_spelling(sent, kept):
    assert made(value=sent).value == kept


@pytest.mark.parametrize(
    "fields", [{}, {"value": [1]}, {"value": 1, "ref": " "}, {"valu": 1}, {"comment": "a" * 10_001}]
)
def test_feedback_that_says_nothing_or_is_misshapen_is_refused(fields):
    with pytest.raises(Unreadable):
        made(**fields)


def test_a_disliked_pass_waits_until_the_value_is_replaced_or_a_person_has_looked(run):
    run("grade a.jsonl")
    before = run("tail dispositions --from-start"), run.json("gate", (0, 1))
    (example, _) = blocks("feedback.md", "sh")[0].replace("vetoline ", "").splitlines()
    for line in (example, example, "feedback long --name thumb --value down"):
        run(line)
    (opened,) = run.reviews()
    assert (opened["revision"], opened["owner"], run.queued()) == (1, "support", 1)
    assert opened["case"]["sample"]["output_text"] == "Answer refund-ok."
    assert opened["case"]["feedback"][0]["comment"] == SENT["comment"]
    assert (run("tail dispositions --from-start"), run.json("gate", (0, 1))) == before
    assert run.json("labels")["labels"] == []

    run(f"feedback {TRACE.upper()} --name thumb --value up")
    assert run.counts() == {("thumb", "pass"): (1, 0), ("thumb", "fail"): (1, 1)}
    run("feedback refund-ok --name thumb --value false")
    run("feedback refund-ok --name thumb --comment 'I see.'")
    run("feedback fine --name stars --value 2")
    assert run.queued() == 2
    run("label refund-ok --as fail --by ann")
    run("override fine --to fail --owner ann --reason Wrong --evidence T-1")
    assert [x for id, x in run.actions() if id == "refund-ok"] == ["open", "withdraw"] * 2
    assert [x for id, x in run.actions() if id == "fine"] == ["open", "withdraw"]
    assert (len({review["id"] for review in run.reviews()}), run.queued()) == (6, 0)


def test_feedback_may_come_first_and_the_latest_policy_says_what_is_negative(run, project):
    for ref, stars in (("fine", 2), (CARD, 3), ("not-sampled", 1)):
        run(f"feedback '{ref}' --name stars --value {stars}")
    run("grade a.jsonl")
    assert run.counts() == {("stars", "pass"): (2, 1), ("stars", None): (1, 1)}
    assert run.counts("--slice language=fi") == {("stars", "pass"): (1, 1)}
    assert run.json("report")["feedback"]["stars"]["mean"] == 2
    assert run.actions() == [("fine", "open")]
    write_contract(project, CHECKS)
    run("grade a.jsonl")
    assert run.queued() == 0 and "feedback.stars.negativeAtMost" in run("report")


def test_a_new_threshold_applies_to_the_feedback_that_is_there(run, project):
    run("grade a.jsonl")
    run("feedback fine --name stars --value 3")
    assert run.queued() == 0
    # As a worker that starts on Kafka logs it.
    stricter = contract(CHECKS, routes=ROUTES, feedback={"stars": {"negativeAtMost": 3}})
    with closing(Store(project.folder / ".vetoline")) as store, store.transaction():
        store.append(1, Topic.POLICIES, stricter.definitions(times.now()))
    assert (run.queued(), run.actions()) == (1, [("fine", "open")])


def test_a_folder_with_no_store_and_no_graders_gets_none(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    with pytest.raises(UserError, match="There is no store"):
        Commands(project)("feedback a --name thumb --value up")


def test_comments_are_masked_and_erased_in_a_store_its_archive_and_their_exports(run):
    def exported(place):
        run(f"export tables --store {place}")
        query = (
            "SELECT name, disposition, negative, comment FROM 'tables/feedback/*.parquet' "
            "LEFT JOIN 'tables/decisions/*.parquet' USING (case_key)"
        )
        rows = duckdb.sql(query).fetchall()
        given, negative = Counter(r[:2] for r in rows), Counter(r[:2] for r in rows if r[2])
        assert run.counts(f"--store {place}") == {k: (given[k], negative[k]) for k in given}
        return sorted(row[3] for row in rows)

    run("grade a.jsonl")
    run(f"feedback refund-ok --name thumb --value down --comment '{WORD} {PLANTED_KEY}'")
    run(f"feedback not-sampled --name mood --value {WORD} --comment {WORD}")
    run("feedback fine --name thumb --value up --comment Thanks")
    run("archive kept")
    for place in (".vetoline", "kept"):
        assert str(exported(place)).count(WORD) == 2 and PLANTED_KEY not in str(exported(place))
        counts = run.counts(f"--store {place}")
        for who in ("--user u-1042", "--case not-sampled"):
            assert run.json(f"erase {who} {ERASE} --store {place}")["comments"] == 1
        assert exported(place) == ["Thanks", "[ERASED]", "[ERASED]"]
        assert run.counts(f"--store {place}") == counts
        for topic in ("masked-feedback", "reviews"):
            shown = run(f"tail {topic} --from-start --store {place}")
            assert "refund-ok" in shown and WORD not in shown


def test_clients_of_kafka_and_http_reach_the_report_and_a_sink(run, project, topics):
    def post(body):
        headers = {"Content-Type": "application/json"}
        url = f"http://127.0.0.1:{port}/v1/feedback"
        with urlopen(Request(url, json.dumps(body).encode(), headers)) as reply:
            return json.load(reply)

    def sunk(count):
        wait_until(lambda: len(receiver.requests) >= count)
        return [(one.json["data"]["case_id"][:9], one.json["type"]) for one in receiver.requests]

    port, project.env["HOOK_SECRET"] = free_port(), SECRET
    early = {**SENT, "ref": TRACE, "comment": f"{WORD} {PLANTED_KEY}"}
    topics.put("feedback", [json.dumps(early).encode()] * 2 + [b'{"ref": "fine"}'])
    with Receiver() as receiver:
        hook = {"url": receiver.url, "secret_env": "HOOK_SECRET", "routes": ["feedback"]}
        sinks = project.write("sinks.json", [{"type": "webhook", "name": "hook", **hook}])
        worker = project.serve("--sinks", sinks, "--http", port)
        topics.put("outputs", [json.dumps(row).encode() for row in ROWS])
        assert sunk(1) == [("refund-ok", "review.open")]
        shown = receiver.requests[0].json["data"]["case"]
        assert shown["sample"]["output_text"] == "Answer refund-ok."
        assert shown["feedback"][0]["comment"].startswith(f"{WORD} [MASKED:")

        with pytest.raises(HTTPError, match="400"):
            post([{"ref": "fine", "name": "thumb", "value": "down"}, {"ref": "fine"}])
        thumbs = [{"ref": ref, "name": "thumb", "value": False} for ref in (CARD, "not-sampled")]
        assert post(thumbs)["accepted"] == 2
        assert sunk(2)[1] == ("card [MAS", "review.open")
        post({**SENT, "value": 5})
        run(f"label '{CARD}' --as pass --by ann")
        assert {*sunk(4)[2:]} == {(id, "review.withdraw") for id in ("refund-ok", "card [MAS")}
        assert worker.stop() == 0 and "Traceback" not in worker.output, worker.output
    assert len(receiver.requests) == 4
    expected = {("stars", "pass"): (1, 0), ("thumb", "pass"): (1, 1), ("thumb", None): (1, 1)}
    assert run.counts() == expected
    assert [letter.cause for letter in topics.records("dead-letters")] == ["bad_feedback"]
    assert run.json("gate")["open"]

    hidden = run.json(f"erase --user u-1042 {ERASE}", (3,))["topics"]
    assert {"feedback", "masked-feedback"} <= {one["topic"].partition(".")[2] for one in hidden}
    for topic in ("feedback", "masked-feedback", "reviews"):
        assert WORD not in run(f"tail {topic} --from-start --idle 0")
