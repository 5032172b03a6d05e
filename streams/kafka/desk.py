"""Overrides and labels on Kafka. An override goes the way of any client's, through intake."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from typing import Self

from ...schemas import jsontext
from ...schemas.errors import UserError
from ...schemas.labels import Label
from ...schemas.overrides import as_request
from ...schemas.records import DeadLetter, Decision, Override
from ...schemas.topics import Topic
from ..desk import Known, Refused
from .log import KafkaLog
from .publisher import ProducerRecord, Publisher

_PATIENCE_S = 30


class KafkaDesk:
    def __init__(self, log: KafkaLog) -> None:
        self._log = log
        self._publisher = Publisher(log.cluster, log.layout, _PATIENCE_S)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._publisher.__aexit__()

    async def override(self, override: Override, known: Known) -> Decision:
        if _stands(override, known.decision):
            return known.decision
        letters_from = await self._log.ends(Topic.DEAD_LETTERS)
        sent = jsontext.dumps(as_request(override))
        await self._publisher.send(Topic.OVERRIDES, [ProducerRecord(override.case_key, sent)])
        revised = asyncio.ensure_future(self._revision(override, known))
        refused = asyncio.ensure_future(self._refusal(override, sent.decode(), letters_from))
        try:
            done, _ = await asyncio.wait(
                [revised, refused], timeout=_PATIENCE_S, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            revised.cancel()
            refused.cancel()
            await asyncio.gather(revised, refused, return_exceptions=True)
        if revised in done:
            return revised.result()
        if refused in done:
            raise Refused(refused.result().message)
        raise UserError(
            f"The override is on {self._log.cluster.name(Topic.OVERRIDES)}, but no worker has "
            f'answered in {_PATIENCE_S} s. It will be applied once "vetoline serve" runs the '
            "roles intake and resolver."
        )

    async def label(self, labels: Sequence[Label]) -> None:
        await self._publisher.publish(Topic.LABELS, labels)

    async def _revision(self, override: Override, known: Known) -> Decision:
        reading = self._log.read(
            Topic.DISPOSITIONS,
            partitions=[known.partition],
            start={known.partition: known.read_to},
            containing=override.id,
            follow=True,
        )
        async with aclosing(reading):
            while True:
                for entry in await anext(reading):
                    if _stands(override, entry.record):
                        return entry.record

    async def _refusal(self, override: Override, sent: str, start: Mapping[int, int]) -> DeadLetter:
        """Intake's letter holds the message as it was sent, and the resolver's the record."""
        reading = self._log.read(
            Topic.DEAD_LETTERS, start=start, containing=override.case_key, follow=True
        )
        async with aclosing(reading):
            while True:
                for _, _, letter in await anext(reading):
                    if letter.payload == sent or override.id in letter.payload:
                        return letter


def _stands(override: Override, decision: Decision) -> bool:
    return decision.override is not None and decision.override.id == override.id
