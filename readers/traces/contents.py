"""Reads a span's values: a model's reply, an agent's question and answer, and documents."""

from msgspec.structs import replace

from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.messages import Message
from ..providers.messages import in_chat_shape, messages_of, role_in, role_of, without_repeats
from ..providers.replies import Answer, answer_of, is_foreign, unread_answer, unwrapped
from ..providers.requests import request_of
from ..turn import CUT_OFF, request_end
from ..values import decoded, first_of, is_objects, without_bytes
from .recorded import RawSpan

_QUESTION_KEYS = ("question", "query", "request", "task", "input", "user_msg", "user_input")
_QUESTION_KEYS += ("message", "prompt")
_ANSWER_KEYS = ("answer", "final_answer", "final_output", "output", "raw", "response", "result")
_OUTPUT_PREFIXES = ("llm.output_messages.", "gen_ai.completion.")
_NO_ANSWER = Answer([])
_CUT = "The exporter cut or dropped a part of this reply."


def model_reply(
    span: RawSpan, asked: list[Message], listed: list[Json], outputs: list[Json]
) -> Answer:
    """The provider's own envelope comes first: messages made from it may lack built-in tools."""
    try:
        answers = [answer for output in outputs if (answer := unwrapped(output))]
    except Unreadable:
        span.failed = True
        return _NO_ANSWER
    is_whole = bool(answers) and _has_content(answers[0])
    if not is_whole:
        answers = [answer for one in listed if _has_content(answer := _listed(one))] or answers
    answers = [answer for answer in answers if all(answer.choices)]
    if not answers and not outputs:
        return _NO_ANSWER
    answers.sort(key=lambda answer: not answer.choices[-1][-1].text)
    first, *others = answers or [answer_of(outputs[0])]
    last = first.choices[-1][-1]
    if not first.calls:
        # LiteLLM gives a reply's text in one convention, and its calls in another.
        calls = next((other.calls for other in others if other.calls), [])
        # It writes call after call onto one span, and an earlier one's attributes stay there.
        stale = (call for one in asked for call in one.calls if last.finish == "stop")
        last = replace(last, calls=tuple(without_repeats(calls, stale) if calls else ()))
    if not is_whole and _is_cut(span, first):
        last = replace(last, unread=(*last.unread, _CUT))
    first.choices[-1][-1] = last
    return first


def _listed(value: Json) -> Answer:
    """Messages that the convention itself lists. Those that only call tools are one reply."""
    entries = decoded(value)
    if isinstance(entries, str):
        is_cut = entries.lstrip().startswith(("[", "{"))
        return unread_answer(entries) if is_cut else answer_of(entries)
    choices = [
        [replace(one, role="assistant") if one.role != "tool" else one for one in said]
        for entry in (entries if isinstance(entries, list) else [entries])
        if (said := messages_of(_with_role(entry), "assistant"))
    ]
    if any(one.calls or not one.text for choice in choices for one in choice):
        choices = [[one for choice in choices for one in choice]]
    return Answer(choices)


def _with_role(entry: Json) -> Json:
    is_bare = isinstance(entry, dict) and "type" not in entry and not in_chat_shape(entry)
    return {"role": "assistant", **entry} if is_bare else entry


def _has_content(answer: Answer) -> bool:
    """With capture off, a reply may still have a role, a finish reason and its tools' names."""
    said = answer.messages
    return any(one.text or one.unread or one.calls or one.finish in CUT_OFF for one in said)


def _is_cut(span: RawSpan, answer: Answer) -> bool:
    given = span.attributes
    if span.has_dropped_attributes:
        # Some SDKs drop the oldest attributes, and others the newest.
        own = [key for key in given if key.startswith(_OUTPUT_PREFIXES)]
        others = [key for key in given if key not in own and ".0." in key]
        is_last = bool(own) and next(reversed(given)) == own[-1]
        if (is_last and others) or (own and not any(".0." in key[:23] for key in own)):
            return True
    texts = [*(one.text for one in answer.messages), *(call.arguments for call in answer.calls)]
    return _is_length_limit(max(map(len, texts)), given)


def _is_length_limit(length: int, attributes: JsonObject) -> bool:
    """An SDK cuts every long attribute to one length, and leaves no mark."""
    if length < 50:
        return False
    longest = {
        value for value in attributes.values() if type(value) is str and len(value) >= length
    }
    if any(len(value) > length for value in longest):
        return False
    is_power = length & (length - 1) == 0
    if length % 1000 == 0 or (is_power and length >= 1024):
        return True
    is_broken = (value.startswith(('{"', "[{")) and decoded(value) is value for value in longest)
    return len(longest) > 1 and (is_power or length % 50 == 0 or any(is_broken))


def question_in(value: Json) -> str | None:
    """What an agent was asked, if its span gives that as text or as messages."""
    given = decoded(value)
    if isinstance(given, dict):
        given = {**given.get("kwargs", {}), **given} if "kwargs" in given else given
        named = first_of(given, "messages", "new_message", *_QUESTION_KEYS)
        given = given if in_chat_shape(given) else named
    if isinstance(given, str):
        return without_bytes(given) if _is_prose(given) else None
    for entry in reversed(given if isinstance(given, list) else [given]):
        if role_in(entry) == "user":
            asked = [one.text for one in request_of([entry]).messages if one.role == "user"]
            if asked:
                return asked[-1]
    return None


def agent_reply(value: Json) -> list[Message]:
    """What an agent said and did since its request. Other state of its own is left alone."""
    given = decoded(value)
    if isinstance(given, dict) and not in_chat_shape(given):
        text = first_of(given, *_ANSWER_KEYS)
        given = text if isinstance(text, str) else given.get("messages", given)
    if isinstance(given, str):
        return [Message("assistant", given)] if _is_prose(given) else []
    if is_objects(given) and in_chat_shape(given[0]):
        messages = messages_of(given[_last_asking(given) :], "assistant")
        messages = messages[request_end(messages) :]
    else:
        try:
            messages = answer.choices[-1] if (answer := unwrapped(given)) else []
        except Unreadable:
            return []
    return [one for one in messages if one.role == "assistant" and (one.text or one.calls)]


def _is_prose(text: str) -> bool:
    return bool(text.strip()) and not is_foreign(text) and not text.startswith(('{"', "[{"))


def _last_asking(entries: list[JsonObject]) -> int:
    """So that an agent's whole history is not read again for each of its steps."""
    for number in reversed(range(len(entries))):
        chat = in_chat_shape(entries[number])
        if chat and role_of(chat) == "user" and isinstance(chat.get("content"), str):
            return number
    return 0


def documents_in(value: Json) -> list[Json]:
    """Each is its text; or, where it has an id that an answer could cite, both."""
    given = decoded(value)
    if isinstance(given, dict):
        given = first_of(given, "documents", "output", "results") or [given]
    listed = given if isinstance(given, list) else [given] if given else []
    return [_document(one) for one in listed]


def _document(given: Json) -> Json:
    if not isinstance(given, dict):
        return without_bytes(as_text(given))
    fields = given.get("kwargs", given)
    text = first_of(fields, "content", "page_content", "pageContent", "text")
    text = without_bytes(as_text(given if text is None else text))
    return text if fields.get("id") is None else {"id": as_text(fields["id"]), "content": text}
