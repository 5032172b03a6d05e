"""A worker's HTTP side: ingest, and its health."""
