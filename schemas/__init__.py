"""Records, their Avro schemas and codec, and readers that turn outside formats into cases."""
