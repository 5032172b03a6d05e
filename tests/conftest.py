import asyncio

import pytest
from hypothesis import settings

from support.commands import Project
from support.judge_server import JudgeServer
from support.parts import require
from support.topics import Topics
from vetoline.streams.kafka.local import LocalKafka, free_port, missing_program

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    # Not a default `-m`, which any other, such as "not kafka", would replace.
    if "opt_in" not in config.option.markexpr:
        items[:] = [item for item in items if not item.get_closest_marker("opt_in")]
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker("kafka")
    # The slow files go first, so that no worker is left to finish one alone.
    slow = {item.path for item in items if item.get_closest_marker("kafka")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One real Apache Kafka for the whole run. A test that stops a broker starts its own."""
    require(missing_program())
    kafka = LocalKafka(tmp_path_factory.mktemp("kafka"), free_port())
    asyncio.run(kafka.start())
    yield kafka
    kafka.stop()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def topics(broker, project):
    """New topics, which the project's commands use."""
    topics = Topics(broker.address)
    project.env |= topics.env
    return topics


@pytest.fixture
def judge(project):
    """A scripted judge, which the project's commands use."""
    with JudgeServer() as server:
        project.use_judge(server)
        yield server
