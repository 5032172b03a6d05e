"""Why a record is deliberately not made a case. These codes are the keys of `skipped`."""

from collections import Counter

NO_TEXT = "no_text"
NOT_CHAT = "not_chat"
FAILED_CALL = "failed_call"
REDACTED = "redacted"
JUDGE_CALL = "judge_call"
UNANSWERED = "unanswered"
TOMBSTONE = "tombstone"
OTHER_SHEET = "other_sheet"

SKIP_REASONS = {
    NO_TEXT: "model calls traced without their text (to capture it, set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY in the application; "
    "in a Langfuse export, ask for the io fields)",
    NOT_CHAT: "traces with no model call or tool call, and calls such as embeddings",
    FAILED_CALL: "calls that failed, and so have no output",
    REDACTED: "calls whose text was redacted (see LiteLLM's turn_off_message_logging, or "
    "OPENINFERENCE_HIDE_OUTPUTS)",
    JUDGE_CALL: "calls made by vetoline's own judges",
    UNANSWERED: "Batch requests with no row in the output files",
    OTHER_SHEET: "worksheets that do not have the output column",
    TOMBSTONE: "Kafka records with no value, which only delete a key",
}


def describe_skipped(skipped: Counter[str]) -> list[str]:
    """A line for each reason, commonest first."""
    return [f"{SKIP_REASONS[reason]}: {count:,}" for reason, count in skipped.most_common()]
