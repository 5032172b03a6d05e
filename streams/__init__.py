"""Moving records: the stages and their two hosts, Kafka and the embedded engine."""
