"""All that the log holds about one case."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..graders.config import SettingError
from ..graders.loading import build_grader, masker_for
from ..graders.masking import Masker
from ..schemas.errors import UserError
from ..schemas.jsontext import JsonObject
from ..schemas.records import Case, Decision, Definition, JudgeRequest
from ..schemas.topics import Topic
from ..streams.log import LastDecisions, Log, records_of

# How every marker of masked text begins.
MARKER = "[MASKED:"
_KEYS_LISTED_MAX = 10


@dataclass
class History:
    # Every revision, oldest first.
    decisions: list[Decision]
    # Raw. None once retention has removed it, which is also why a request can be absent.
    case: Case | None
    # By (grader, version).
    requests: dict[tuple[str, str], JudgeRequest]
    # By (name, digest).
    definitions: dict[tuple[str, str], Definition]

    @property
    def decision(self) -> Decision:
        return self.decisions[-1]

    @cached_property
    def masker(self) -> Masker:
        return logged_masker(self.definitions.values())


async def find_histories(log: Log, wanted: str) -> list[History]:
    """By case id, case key or decision id. An id that was reused gives several."""
    found = await find_cases(log, wanted)
    histories = [await history_of(log, key, partition) for key, partition in found.items()]
    return [history for history in histories if history.decisions]


async def decided_case(log: Log, wanted: str) -> tuple[History, LastDecisions]:
    """The one case that a person means to override or label."""
    ends = await log.ends(Topic.DISPOSITIONS)
    found = await find_cases(log, wanted)
    if len(found) > 1:
        keys = ", ".join(list(found)[:_KEYS_LISTED_MAX])
        raise UserError(
            f'{len(found)} different cases have the id "{wanted}". Name one by its key: '
            f'{keys}. "vetoline explain" shows each.'
        )
    for case_key, partition in found.items():
        if (history := await history_of(log, case_key, partition)).decisions:
            return history, LastDecisions({case_key: history.decision}, partition, ends[partition])
    where = "on Kafka" if log.host == "kafka" else "in this run of the store"
    raise UserError(
        f'There is no decision for "{wanted}" {where}. Name a decided case by its id or its key.'
    )


async def find_cases(log: Log, wanted: str) -> dict[str, int]:
    """Each one's partition, by its key. A case that has no decision yet is found too."""
    found = {
        decision.case_key: partition
        async for entries in log.read(Topic.DISPOSITIONS, containing=wanted)
        for partition, _, decision in entries
        if wanted in (decision.case_id, decision.case_key, decision.id)
    }
    # Only the raw case has an id that was masked, and many ids are masked alike.
    return found or {
        case.case_key: partition
        async for entries in log.read(Topic.CASES, containing=wanted)
        for partition, _, case in entries
        if wanted in (case.id, case.case_key)
    }


async def history_of(log: Log, case_key: str, partition: int) -> History:
    found = {}
    for topic in (Topic.DISPOSITIONS, Topic.CASES, Topic.JUDGE_REQUESTS):
        found[topic] = [
            entry.record
            async for entries in log.read(topic, partitions=[partition], containing=case_key)
            for entry in entries
            if entry.record.case_key == case_key
        ]
    revisions = {decision.revision: decision for decision in found[Topic.DISPOSITIONS]}
    return History(
        decisions=[revisions[number] for number in sorted(revisions)],
        case=next(iter(found[Topic.CASES]), None),
        requests={(r.grader, r.version): r for r in found[Topic.JUDGE_REQUESTS]},
        definitions={(d.name, d.digest): d for d in await records_of(log, Topic.POLICIES)},
    )


def logged_masker(definitions: Iterable[Definition]) -> Masker:
    """Masks what these logged graders scanned for. Only scans are built: they run no code."""
    scans = {
        (logged.digest, index): settings
        for logged in definitions
        if logged.kind == "grader"
        for index, settings in enumerate(_scans(without_masked_patterns(logged.body["settings"])))
    }
    try:
        return masker_for([build_grader({**one, "name": "scan"}, Path()) for one in scans.values()])
    except SettingError as error:
        raise UserError(
            f"Nothing is shown, as a logged scan cannot be built to mask it ({error}) "
            "Upgrade vetoline."
        ) from None


def without_masked_patterns(settings: JsonObject) -> JsonObject:
    """A pattern that spelt out a secret is logged masked, and a marker matches most letters."""
    if settings.get("type") == "multi":
        parts = {key: without_masked_patterns(part) for key, part in settings["graders"].items()}
        return {**settings, "graders": parts}
    patterns = settings.get("patterns", {}) if settings.get("type") == "secret_scan" else {}
    masked = {name for name, pattern in patterns.items() if MARKER in name + pattern}
    if not masked:
        return settings
    sound = {**settings, "patterns": {k: v for k, v in patterns.items() if k not in masked}}
    kinds = [kind for kind in sound.pop("kinds", ()) if kind not in masked]
    return {**sound, "kinds": kinds} if kinds else sound


def _scans(settings: JsonObject) -> Iterator[JsonObject]:
    if settings.get("type") in ("secret_scan", "pii_scan"):
        yield {key: value for key, value in settings.items() if key not in ("applies", "input")}
    elif settings.get("type") == "multi":
        for part in settings["graders"].values():
            yield from _scans(part)
