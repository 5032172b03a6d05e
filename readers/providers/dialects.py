"""The dialects that are known. A new one is a module and a line here."""

from . import (
    anthropic,
    bedrock,
    gemini,
    genai,
    langchain,
    ollama,
    openai_chat,
    openai_responses,
    pydantic_ai,
    sharegpt,
    vercel,
)

# Where two could read an object, the first does.
DIALECTS = (
    openai_responses.DIALECT,
    anthropic.DIALECT,
    ollama.DIALECT,
    pydantic_ai.DIALECT,
    openai_chat.DIALECT,
    gemini.DIALECT,
    bedrock.DIALECT,
    langchain.DIALECT,
    vercel.DIALECT,
    sharegpt.DIALECT,
    genai.DIALECT,
)
PARTS = {kind: read for dialect in DIALECTS for kind, read in dialect.parts.items()}
KEYS = {key: read for dialect in DIALECTS for key, read in dialect.keys.items()}
MESSAGES = [dialect.message for dialect in DIALECTS if dialect.message]
REPLIES = [dialect.reply for dialect in DIALECTS if dialect.reply]
TOOLS = [dialect.tool for dialect in DIALECTS if dialect.tool]
STREAMS = [dialect.stream for dialect in DIALECTS if dialect.stream]
