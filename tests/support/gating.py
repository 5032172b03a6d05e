"""A project whose runs are graded, labelled and gated in this process, which is much quicker."""

import asyncio
import json
import os
from contextlib import chdir, closing

from click.testing import CliRunner

from vetoline.cli.main import vetoline
from vetoline.schemas import times
from vetoline.schemas.labels import make_label
from vetoline.schemas.topics import Topic
from vetoline.streams.embedded.log import StoreLog
from vetoline.streams.embedded.store import Store
from vetoline.streams.log import records_of

from .commands import clean_environment
from .contracts import CHECKS, output, write_contract

TOO_LONG = "word " * 100


def outputs(prefix, count, text=None, **fields):
    return [output(f"{prefix}{n}", text, **fields) for n in range(count)]


def half_answered_batch(project, answered):
    """The names of a Batch's two files, in which as many requests again have no answer."""
    body = {"model": "m", "messages": [{"role": "user", "content": "Why?"}]}
    asked = {"method": "POST", "url": "/v1/chat/completions", "body": body}
    requests = [{"custom_id": f"r{n}", **asked} for n in range(2 * answered)]

    def answer(n):
        message = {"role": "assistant", "content": f"Answer {n}."}
        reply = {"object": "chat.completion", "choices": [{"index": 0, "message": message}]}
        return {"custom_id": f"r{n}", "response": {"status_code": 200, "body": reply}}

    answers = [answer(n) for n in range(answered)]
    return project.write("requests.jsonl", requests), project.write("answers.jsonl", answers)


def codes(found):
    return [reason["code"] for reason in found["reasons"]]


class Release:
    def __init__(self, project):
        self.project = project

    def run(self, *args, exits=(0,)):
        own = clean_environment(**self.project.env)
        unset = dict.fromkeys(os.environ.keys() - own.keys())
        with chdir(self.project.folder):
            done = CliRunner().invoke(
                vetoline, [*map(str, args)], env=own | unset, catch_exceptions=False
            )
        assert done.exit_code in exits, done.output
        return done

    def grade(self, rows, graders=CHECKS, **policy):
        write_contract(self.project, graders, **policy)
        self.run("grade", self.project.write("rows.jsonl", rows), exits=(0, 3))

    def gate(self, *args):
        done = self.run("gate", "--json", *args, exits=(0, 1))
        found = json.loads(done.stdout)
        assert found["open"] == (done.exit_code == 0) == (not found["reasons"])
        return found

    def report(self, *args):
        return json.loads(self.run("report", "--json", *args).stdout)

    def override(self, case, to="pass", *args):
        why = ("--owner", "support-lead", "--reason", "Looked at it.", "--evidence", "T-1")
        self.run("override", case, "--to", to, *why, *args)

    def records(self, topic):
        with self._store() as store:
            return asyncio.run(records_of(StoreLog(store, store.runs()[-1].number), Topic(topic)))

    def append(self, topic, records):
        with self._store() as store, store.transaction():
            store.append(store.runs()[-1].number, Topic(topic), records)

    def audited(self):
        """The audit's queue, oldest first."""
        return [one for one in self.records("dispositions") if "audit" in one.routes]

    def label(self, decisions, label="pass", **fields):
        sent = {"label": label, "by": "support-lead", "blind": True, **fields}
        made = [
            make_label({"case_key": one.case_key, **sent}, times.now(), lambda text: text)
            for one in decisions
        ]
        self.append("labels", made)

    def _store(self):
        return closing(Store(self.project.folder / ".vetoline"))
