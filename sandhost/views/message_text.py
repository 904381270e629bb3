"""`event.text`: the text blocks of a prompt or a message chunk, as one string."""

from typing import Any

from sandhost.util.jsonio import Json, as_object, as_text


def _is_text(block: object) -> bool:
    return as_object(block).get("type") == "text"


def read_text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(as_text(block.get("text")) for block in content if _is_text(block))
    return content if isinstance(content, str) else as_text(as_object(content).get("text"))


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def with_text(content: Any, text: str) -> Any:
    """The first text block takes all the text. Blocks of other kinds stay as they are."""
    if isinstance(content, str):
        return text
    if not isinstance(content, list):
        return content | {"text": text} if _is_text(content) else text_block(text)
    first = next((index for index, block in enumerate(content) if _is_text(block)), None)
    if first is None:
        return [text_block(text), *content]
    rest = [block for block in content[first:] if not _is_text(block)]
    return [*content[:first], content[first] | {"text": text}, *rest]
