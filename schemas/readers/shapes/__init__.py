"""The shapes of record that are recognised. Each has `matches(record)` and `read(record, …)`."""

from . import batch, completion, evals, flat, langfuse, litellm, native, otlp, response, transcript

# The first that matches reads the record.
SHAPES = (
    evals,
    native,
    otlp,
    litellm,
    batch,
    langfuse,
    completion,
    response,
    flat,
    transcript,
)
