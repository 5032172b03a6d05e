"""Whether the graders can be trusted. Nothing here talks to Kafka."""
