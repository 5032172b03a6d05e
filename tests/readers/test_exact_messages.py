"""The shortcut for the chat shape reads what the general reader would."""

from hypothesis import given, settings
from hypothesis import strategies as st

from vetoline.readers.providers import messages
from vetoline.readers.providers.openai_chat import exact_message

TEXTS = st.sampled_from(["", "Hello.", '{"a": 1}', "data:image/png;base64,AAAA", "aB1" * 200])
ODD = st.sampled_from([None, 7, True, [], {}, ["x"], {"type": "text", "text": "Hi."}])
VALUES = st.one_of(TEXTS, TEXTS, TEXTS, ODD)
FUNCTIONS = st.fixed_dictionaries({"name": VALUES, "arguments": VALUES}, optional={"args": VALUES})
CALLS = st.fixed_dictionaries(
    {"id": VALUES, "type": st.sampled_from(["function"] * 4 + ["custom"]), "function": FUNCTIONS}
)
ENTRIES = st.one_of(
    st.fixed_dictionaries({"role": st.sampled_from(messages.ROLES)}, optional={"content": VALUES}),
    st.fixed_dictionaries(
        {"role": st.just("assistant"), "tool_calls": st.lists(CALLS, max_size=2) | ODD},
        optional={"content": VALUES},
    ),
    st.fixed_dictionaries(
        {"role": st.just("tool"), "content": VALUES},
        optional={"tool_call_id": VALUES, "name": VALUES},
    ),
)


def test_an_exact_message_is_read_as_any_other_would_be(monkeypatch):
    monkeypatch.setattr(messages, "exact_message", lambda _: None)
    monkeypatch.setattr(messages, "exact_call", lambda _: None)
    shortcuts = []

    @given(ENTRIES)
    @settings(max_examples=500)
    def check(entry):
        if exact := exact_message(entry):
            shortcuts.append(exact)
            assert [exact] == messages.messages_of([entry], "")

    check()
    assert any(one.calls for one in shortcuts) and any(one.call_id for one in shortcuts)
