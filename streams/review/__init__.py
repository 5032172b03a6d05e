"""One case's history, and people's overrides and labels of it."""
