"""The read model: the one place that counts what the log holds."""
