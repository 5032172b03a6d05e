"""Records a user's feedback from the command line, as intake does for other clients."""

from collections.abc import Callable

from ..graders.loading import logged_masker
from ..graders.masking import Masker
from ..schemas import times
from ..schemas.erasures import Erased
from ..schemas.errors import Unreadable, UserError
from ..schemas.feedback import Feedback, make_feedback
from ..schemas.jsontext import JsonObject
from ..schemas.keys import new_key
from ..schemas.topics import Topic
from ..streams.log import Log, masking_key, records_of


async def give_feedback(log: Log, fields: JsonObject, own_masker: Callable[[], Masker]) -> Feedback:
    """Mask it as the logged graders say; or with `own_masker`, if nothing has been graded yet."""
    definitions = await records_of(log, Topic.POLICIES)
    masker = logged_masker(definitions) if definitions else own_masker()
    if not await masking_key(log):
        await log.append(Topic.KEYS, [new_key()])
    id_masker = masker.keyed(await masking_key(log))
    try:
        feedback = make_feedback(fields, times.now(), masker.value, id_masker.value)
    except Unreadable as problem:
        raise UserError(f"The feedback was not sent: {problem}.") from None
    feedback = Erased(await records_of(log, Topic.ERASURES)).applied_to(feedback)
    await log.append(Topic.MASKED_FEEDBACK, [feedback])
    return feedback
