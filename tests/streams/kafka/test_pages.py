"""The pages on guarantees and operations say what the code and the tests do."""

import re
from pathlib import Path

from vetoline.schemas.topics import Topic
from vetoline.streams.kafka import cluster
from vetoline.streams.kafka.topics import BY_CASE, settings_of

ROOT = Path(__file__).parents[3]
GUARANTEES = (ROOT / "docs" / "guarantees.md").read_text()
OPERATIONS = (ROOT / "docs" / "operations.md").read_text()


def test_each_guarantee_names_a_test_that_exists():
    named = re.findall(r"`(\S+\.py)::(test_\w+)`", GUARANTEES)
    assert len(named) > 20
    assert [n for f, n in named if f"def {n}(" not in (ROOT / "tests" / f).read_text()] == []


def test_the_table_of_topics_is_what_would_be_created():
    rows = re.findall(r"^\| `([\w-]+)` \| (any|N|1) \|", OPERATIONS, re.MULTILINE)
    counts = {Topic.OUTPUTS: "any", Topic.SPANS: "N", **dict.fromkeys(BY_CASE, "N")}
    assert sorted(rows) == sorted((topic, counts.get(topic, "1")) for topic in Topic)
    for key, usual in (("retention.ms", "-1"), ("cleanup.policy", "delete")):
        value, names = re.search(
            rf"^\| `{key}=(\w+)`.* \| (`.*)", OPERATIONS, re.MULTILINE
        ).groups()
        for topic in Topic:
            assert settings_of(topic)[key] == (value if f"`{topic}`" in names else usual)
    for key in ("max.message.bytes", "segment.ms"):
        assert f"{key}={settings_of(Topic.POSITIONS)[key]}" in OPERATIONS


def test_every_variable_of_the_login_is_documented():
    read = re.findall(r'_(?:setting|choice)\("(\w+)"', Path(cluster.__file__).read_text())
    assert set(re.findall(r"VETOLINE_KAFKA_(\w+)", OPERATIONS)) == set(read)
