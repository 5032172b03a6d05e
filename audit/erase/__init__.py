"""Removes one person's text from a store, an archive or Kafka."""
