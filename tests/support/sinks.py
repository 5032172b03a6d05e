"""Real records for sinks, and a delivery that counts its pauses instead of waiting."""

import asyncio
from base64 import b64encode
from collections import Counter

from vetoline.policy.resolver import Resolver
from vetoline.review.sinks.delivery import deliver
from vetoline.review.sinks.loading import build_sink
from vetoline.schemas.alerts import Alert
from vetoline.streams.stages.checks import check_cases

from .contracts import CHECKS, contract
from .grading import NOW, PLANTED_KEY, case

SECRET = "whsec_" + b64encode(bytes(range(32))).decode()
ALERT = Alert(id="a1", state="begin", kind="drift", subject="helpful", message="Moved.", at=NOW)


def resolved(text=f"Use {PLANTED_KEY}.", graders=CHECKS, **fields):
    """The decision on one output, and its reviews by route. Every case is audited."""
    under = contract(graders, sampling={"auditRate": 1})
    plans = asyncio.run(check_cases(under, [case(text, **fields)], NOW)).plans
    done = Resolver({under.policy.ref.digest: under.policy}).fold(enumerate(plans), {})
    return done.decisions[0], {review.route: review for review in done.reviews}


def review(text="", *, route="vetoes", **fields):
    """Of an output that leaks a key after this text."""
    return resolved(f"{text} Use {PLANTED_KEY}.", **fields)[1][route]


class StillHeld(Exception):
    pass


class Feeder:
    def __init__(self, type, **settings):
        self.sink = build_sink({"type": type, "name": "test", **settings})
        self.sink.read_secrets()
        self.pauses = []

    def send(self, *records):
        """The refusals, by place. At its third pause it raises `StillHeld`."""
        self.pauses = []
        return self.run(deliver(self.sink, records, self._pause, Counter()))

    def run(self, work):
        async def run():
            try:
                return await work
            finally:
                await self.sink.close()

        return asyncio.run(run())

    async def _pause(self, seconds):
        self.pauses.append(seconds)
        if len(self.pauses) == 3:
            raise StillHeld
