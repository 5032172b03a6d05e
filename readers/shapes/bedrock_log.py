"""An entry of Amazon Bedrock's model invocation log."""

from ...schemas.errors import Unreadable
from ...schemas.jsontext import JsonObject
from .. import skips
from ..providers.replies import enveloped, is_embedding
from ..reading import Reading
from ..values import object_at


def matches(record: JsonObject) -> bool:
    return record.get("schemaType") == "ModelInvocationLog"


def read(record: JsonObject, reading: Reading) -> None:
    output = object_at(record, "output")
    body = output.get("outputBodyJson")
    if body is None and output.get("outputBodyS3Path"):
        raise Unreadable("no_output", "its output is in S3: put it in outputBodyJson")
    if body is None:
        return reading.skip(skips.FAILED_CALL if record.get("errorCode") else skips.NO_TEXT)
    if is_embedding(body):
        return reading.skip(skips.NOT_CHAT)
    fields = {"id": record.get("requestId"), "source": {"model": record.get("modelId")}}
    return reading.add_call(
        fields, object_at(record, "input").get("inputBodyJson"), enveloped(body)
    )
