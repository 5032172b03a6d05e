"""Graders that decide by computation, in the worker that holds the case."""
