"""Reads a store or an archive whole, and changes a store behind its back."""

import asyncio
from contextlib import closing

from vetoline.schemas.topics import Topic
from vetoline.streams.embedded.store import Store
from vetoline.streams.opening import open_log


def opened(folder):
    """Every run of the store or archive."""
    return open_log(folder, all_runs=True)


def all_records(folder):
    """By topic, each with its run and offset."""

    async def read():
        async with opened(folder) as log:
            return {t: [e async for entries in log.read(t) for e in entries] for t in Topic}

    return asyncio.run(read())


def stored(project, topic):
    return [entry.record for entry in all_records(project.folder / ".vetoline")[topic]]


def rewrite(project, topic, change):
    """`change` maps each record of the only run to another, or to None to remove it."""
    records = [changed for one in stored(project, topic) if (changed := change(one))]
    with closing(Store(project.folder / ".vetoline")) as store, store.transaction():
        store.database.execute(f'DELETE FROM "{topic}"')
        store.append(1, Topic(topic), records)
