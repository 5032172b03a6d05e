"""The `checks` role: `cases` to plans on `grades`, and to `judge-requests`."""

from ....schemas import jsontext, times
from ....schemas.cases import require_whole
from ....schemas.keys import MaskingKey, new_key
from ....schemas.records import Case, Definition
from ....schemas.topics import Topic
from ...log import masking_key, records_of
from ...stages.checks import check_cases, replacements_in
from ..assignments import KafkaRecord, RecordBatch
from ..log import once_reachable
from .base import Context, Role


class Checks(Role):
    name = "checks"
    topics = (Topic.CASES,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._contract = context.options.contract()
        self._key: MaskingKey | None = None

    async def start(self) -> None:
        """The resolver finds a plan's policy in the log, so it must be there before any plan."""
        logged = await once_reachable(lambda: records_of(self.context.log, Topic.POLICIES))
        definitions = self._contract.definitions(times.now())
        # The last policy logged is the current one, and it follows its own graders.
        if _timeless(logged[-len(definitions) :]) != _timeless(definitions):
            await self.publish(Topic.POLICIES, definitions)
        self._key = await logged_key(self.context)

    def require_usable(self, record: Case, raw: KafkaRecord) -> None:
        require_whole(record)

    async def handle(self, batches: list[RecordBatch]) -> None:
        cases = [case for batch in batches for _, case in await self.decode(batch, Topic.CASES)]
        plans, requests = await check_cases(self._contract, cases, times.now(), key=self._key)
        # Plans first: a judge's grade must never reach the resolver ahead of its plan.
        await self.publish(Topic.GRADES, [*plans, *replacements_in(plans)])
        await self.publish(Topic.JUDGE_REQUESTS, requests)
        self.context.counts["cases", "checked"] += len(cases)
        for batch in batches:
            batch.finish()

    async def stop(self) -> None:
        await self._contract.close()


async def logged_key(context: Context) -> MaskingKey | None:
    """Made on first use. If several workers make one at once, they all take the first."""
    if key := await once_reachable(lambda: masking_key(context.log)):
        return key
    await context.publisher.publish(Topic.KEYS, [new_key()])
    return await once_reachable(lambda: masking_key(context.log))


def _timeless(definitions: list[Definition]) -> list[str]:
    return [jsontext.digest([one.name, one.digest, one.body]) for one in definitions]
