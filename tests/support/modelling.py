"""A store that a test fills by hand, and its read model."""

import asyncio
from contextlib import closing

from vetoline.analytics.model import model_of
from vetoline.schemas.records import Decision, Grade, JudgeCall, PolicyRef, Reason
from vetoline.schemas.topics import Topic
from vetoline.streams.embedded.log import StoreLog
from vetoline.streams.embedded.store import Store

from .grading import NOW


def decision(about, disposition="pass", latency_ms=100, **fields):
    call = JudgeCall(model="m", latency_ms=latency_ms, input_tokens=10, cost_usd=0.5)
    usual = {
        "id": about.case_key,
        "case_id": about.id,
        "case_key": about.case_key,
        "revision": 1,
        "supersedes": None,
        "disposition": disposition,
        "vetoed": False,
        "reasons": [Reason("because", "otherwise")],
        "missing": [],
        "routes": ["vetoes"] * (disposition == "fail"),
        "policy": PolicyRef("p", "d"),
        "slices": about.slices,
        "grades": [Grade("judge", "v", disposition, None, None, "major", {}, call)],
        "received_at": about.received_at,
        "decided_at": NOW,
        "grades_offset": 0,
    }
    return Decision(**usual | fields)


class Modelled:
    def __init__(self, folder, host="store"):
        """With the host "kafka", the model takes cases to be pending as it does on a stream."""
        self.store = Store(folder, create=True)
        self.log = StoreLog(self.store, self.store.begin_run(NOW))
        self.log.host = host
        if host == "kafka":
            self.log.across_runs = lambda: self.log
        self.model = self.new_model()

    def new_model(self, name=""):
        return asyncio.run(model_of(self.log, self.store.folder / name))

    def add(self, topic, records):
        asyncio.run(self.log.append(Topic(topic), records))
        return self.update(self.model)

    def update(self, model):
        async def run():
            async with model.updated(self.log):
                return model

        return asyncio.run(run())

    def close(self):
        with closing(self.store):
            self.model.close()
