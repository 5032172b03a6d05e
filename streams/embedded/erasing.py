"""Removes erased text from a store's file."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...schemas.erasures import Erased, Erasure
from ...schemas.records import JudgeRequest
from ...schemas.topics import WITH_TEXT, WITHOUT_KEYS, Topic
from .. import sqlite
from .store import NO_RUN, Store


def erase_in_store(store: Store, erased: Erased, new: Sequence[Erasure]) -> None:
    """The records change and `new` is logged in one transaction. Their old bytes go after it."""

    def without_text(record: Any) -> Any:
        left = erased.applied_to(record)
        if isinstance(record, JudgeRequest) and left is not record:
            store.forget_answers(record.question_key)
        return left

    has_case = partial(erased.has_case_in, is_json=True)
    with store.transaction():
        store.append(NO_RUN, Topic.ERASURES, new)
        for topic in WITH_TEXT:
            store.rewrite(topic, bool if topic in WITHOUT_KEYS else has_case, without_text)
    sqlite.purge(store.database, store.folder)
