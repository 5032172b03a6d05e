"""Makes each round of sentinels: the same labelled cases, under new ids."""

from collections.abc import Sequence

from msgspec.structs import replace

from ...policy.contract import Contract
from ...schemas.jsontext import digest
from ...schemas.records import Case
from ...schemas.times import Timestamp


def round_of(sentinels: Sequence[Case], at: Timestamp) -> list[Case]:
    """Each round has new keys, which no output can have. So a client cannot answer for a
    sentinel, and no judge reuses an earlier answer."""
    return [
        replace(
            case,
            id=f"sentinel:{case.id}:{at}",
            case_key=digest({"sentinel": case.case_key, "at": at}),
            conversation_id=None,
            received_at=at,
        )
        for case in sentinels
    ]


def rounds_digest(contract: Contract) -> str:
    """A digest of everything that shapes a round's results."""
    versions = [grader.version for grader in contract.graders]
    sentinels = [[case.case_key, case.labels, case.slices] for case in contract.sentinels]
    return digest([contract.policy.ref.digest, versions, sentinels])
