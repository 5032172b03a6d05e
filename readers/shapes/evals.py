"""A row of an OpenAI Evals run: the dashboard's export, or the API's output item."""

from ...schemas.errors import Unreadable
from ...schemas.jsontext import JsonObject
from ..reading import Reading
from ..turns import ASSISTANT_ROLES, first_of, is_completion, is_reply, sample_of, samples_of


def matches(record: JsonObject) -> bool:
    sample = record.get("sample")
    if not isinstance(sample, dict) or "output_text" in sample:
        return False
    turns = first_of(sample, "outputs", "output")
    return "run_id" in record or is_completion(sample) or is_reply(turns)


def read(record: JsonObject, reading: Reading) -> None:
    sample = record["sample"]
    if is_completion(sample):
        samples = samples_of(sample)
    else:
        turns = first_of(sample, "outputs", "output") or []
        replies = [turn for turn in turns if turn.get("role", "assistant") in ASSISTANT_ROLES]
        if not replies:
            raise Unreadable("no_output", "the run has no output for this item")
        # Every tool call that led to the answer is part of it; earlier text is not.
        samples = [{**sample_of(replies[-1]), "output_tools": sample_of(replies)["output_tools"]}]
    fields = {**record, "item": first_of(record, "item", "datasource_item")}
    if "id" not in record and "run_id" in record and "data_source_idx" in record:
        fields["id"] = f"{record['run_id']}:{record['data_source_idx']}"
    if model := first_of(sample, "model", "sampled_model_name"):
        fields["source"] = {"model": model, **(record.get("source") or {})}
    reading.add(fields, samples)
