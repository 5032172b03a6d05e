"""Commands, terminal output and the starter project."""
