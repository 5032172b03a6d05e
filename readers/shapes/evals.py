"""A row of an OpenAI Evals run: the dashboard's export, or the API's output item."""

from msgspec.structs import replace

from ...schemas.errors import Unreadable
from ...schemas.jsontext import JsonObject
from ..providers.messages import messages_of
from ..providers.replies import Answer, unwrapped
from ..reading import Reading
from ..values import first_of


def matches(record: JsonObject) -> bool:
    sample = record.get("sample")
    if not isinstance(sample, dict) or "output_text" in sample:
        return False
    said = first_of(sample, "outputs", "output")
    return "run_id" in record or bool(unwrapped(said) or "choices" in sample and unwrapped(sample))


def read(record: JsonObject, reading: Reading) -> None:
    sample = record["sample"]
    answer = unwrapped(sample) if "choices" in sample else None
    if answer is None:
        said = messages_of(first_of(sample, "outputs", "output"), "assistant")
        if not any(one.role == "assistant" for one in said):
            raise Unreadable("no_output", "the run has no output for this item")
        said[-1] = replace(said[-1], finish=said[-1].finish or sample.get("finish_reason"))
        answer = Answer([said])
    fields = {**record, "sample": None, "item": first_of(record, "item", "datasource_item")}
    if "id" not in record and "run_id" in record and "data_source_idx" in record:
        fields["id"] = f"{record['run_id']}:{record['data_source_idx']}"
    if model := first_of(sample, "model", "sampled_model_name"):
        fields["source"] = {"model": model, **(record.get("source") or {})}
    reading.add_call(fields, None, answer)
