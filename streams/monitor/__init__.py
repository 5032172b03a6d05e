"""What the role `monitor` does on Kafka, and the metrics that workers give."""
