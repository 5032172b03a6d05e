"""The embedded host: the stages in one process, over a local store."""
