import asyncio

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.lag import held_offsets
from vetoline.streams.kafka.local import LocalKafka, free_port
from vetoline.streams.kafka.log import KafkaLog


def test_a_consumer_that_cannot_connect_is_stopped(monkeypatch):
    stopped, stop = [], AIOKafkaConsumer.stop
    monkeypatch.setattr(AIOKafkaConsumer, "stop", lambda it: stopped.append(it) or stop(it))
    log = KafkaLog(Cluster(f"127.0.0.1:{free_port()}", plaintext=True), {})
    with pytest.raises(errors.KafkaConnectionError):
        asyncio.run(held_offsets(log, [TopicPartition("outputs", 0)], None))
    assert len(stopped) == 1


def test_waiting_for_a_local_broker_logs_nothing(tmp_path, caplog):
    assert not asyncio.run(LocalKafka(tmp_path, free_port())._answers())
    assert not caplog.records
