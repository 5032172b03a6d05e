"""Each shape has `matches(record)` and `read(record, reading)`."""

from importlib import import_module

# By module, with the words in which `check` names it. The first that matches reads the record.
TITLES = {
    "evals": "an OpenAI Evals run",
    "native": "vetoline's own cases",
    "otlp": "OTLP traces or logs",
    "jaeger": "Jaeger traces",
    "litellm": "LiteLLM's logs",
    "batch": "the output of a batch",
    "bedrock_log": "Bedrock's invocation logs",
    "langfuse": "Langfuse traces",
    "langsmith": "LangSmith runs",
    "span_row": "exported spans",
    "inspect_log": "an Inspect log",
    "reply": "a provider's replies",
    "flat": "rows with an output",
    "transcript": "whole conversations",
}
SHAPES = {name: import_module(f".{name}", __package__) for name in TITLES}
