"""The shapes of record that are recognised. A new one is a module and a line here.

Each has `matches(record)` and `read(record, reading)`.
"""

from importlib import import_module

# The first that matches reads the record.
NAMES = (
    "evals",
    "native",
    "otlp",
    "litellm",
    "batch",
    "langfuse",
    "completion",
    "response",
    "flat",
    "transcript",
)
SHAPES = [import_module(f".{name}", __package__) for name in NAMES]
