"""`event.tool.output`: the text in a tool's result, whatever its shape, and that result with other text in it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from typing import Any, Literal

import msgspec

from sandhost.model.results import FORMAT_KEYS, REDACTED, is_tag
from sandhost.util import jsonio
from sandhost.util.jsonio import Json, as_object, as_text
from sandhost.views.occurrences import Span, covered

_MEMBERS = ("rawOutput", "content")
# What these hold is shown as it is. Any other value is shown behind its key, which may be all that marks a secret.
_TEXT_KEYS = frozenset(("stdout", "stderr", "output", "result", "text", "llmContent", "content", "error"))
# By a key that marks a kind of result: the members of that which the model does not read.
_UNREAD = {
    "llmContent": ("returnDisplay",),
    "isImage": ("persistedOutputPath",),
    "numLines": ("filePath",),
    "structuredPatch": ("filePath", "originalFile", "structuredPatch", "oldString"),
}
# Cline's result for each command or file, in which `query` repeats the input.
_CLINE_KEYS = frozenset(("query", "result", "success", "error"))
_TEXT_TYPE = re.compile(r"^text/|json|xml$|yaml|toml|script|x-sh")
_LONGEST_LABEL = 64
# Any other key is data. An agent ignores a replacement in which the names of its fields have changed.
_FIELD_NAME = re.compile(r"[A-Za-z_]*")
_FENCED = re.compile(r"\A`{3,}\w*\n(.*?)\n?`{3,}\n?\Z", re.DOTALL)
_MOST_SEARCHES = 8

# A "value" is shown behind its "key". "other" is shown, but is no place for text. "unread" may repeat what is shown.
_Role = Literal["text", "key", "value", "other", "unread"]
_Visit = Callable[[str, _Role], str]


def _is_binary(holder: Json, key: str) -> bool:
    """An image or the like, which is no text and must stay whole."""
    media_type = as_text(holder.get("mimeType") or holder.get("media_type"))
    is_media = media_type and (media_type.startswith("image/") or not _TEXT_TYPE.search(media_type))
    is_encoded = key == "base64" or (media_type and key == "blob") or (is_media and key == "data")
    return bool(is_encoded and isinstance(holder[key], str))


def _walk(value: Any, role: _Role, visit: _Visit, label: str = "") -> Any:
    """A copy of `value` with each text as `visit` returns it. `label` is the key that holds it, if that is data."""
    if isinstance(value, str):
        if value and label:
            visit(label, "key")
        return visit(value, role) if value else value
    if isinstance(value, list):
        return [_walk(item, role, visit, label) for item in value]
    if not isinstance(value, dict):
        return value
    unread = [key for mark in _UNREAD if mark in value for key in _UNREAD[mark]]
    if "result" in value and "success" in value and _CLINE_KEYS.issuperset(value):
        unread.append("query")
    # Beside a tool's text, numbers are about that text. Elsewhere they are the result.
    is_data = _TEXT_KEYS.isdisjoint(value) and not unread and role != "unread"
    copy = {}
    for key, item in value.items():
        if key in ("base64", "blob", "data") and _is_binary(value, key):
            copy[key] = item
        elif is_tag(key, item):
            copy[key] = item
            if is_data and key not in FORMAT_KEYS:
                visit(key, "key")
                visit(item, "other")
        elif role == "unread" or key in unread:
            copy[key] = _walk(item, "unread", visit)
        elif key in _TEXT_KEYS and isinstance(item, (str, list, dict)):
            copy[key] = _walk(item, "text", visit)
        elif isinstance(item, (list, dict)):
            name = key if _FIELD_NAME.fullmatch(key) else visit(key, "other")
            copy[_free(copy, name)] = _walk(item, "value", visit, key if len(key) <= _LONGEST_LABEL else "")
        elif key == "value" and label and isinstance(item, str):
            copy[key] = _walk(item, "value", visit, label)
        elif (isinstance(item, str) and item) or (is_data and item is not None):
            name, text = visit(key, "key"), item if isinstance(item, str) else jsonio.encode(item).decode()
            changed = visit(text, "value" if text is item else "other")
            kept = item if changed == text else changed if isinstance(item, str) else type(item)()
            copy[_free(copy, key if _FIELD_NAME.fullmatch(key) else name)] = kept
        else:
            copy[key] = item
    return copy


def _free(copy: Json, name: str) -> str:
    """Keys that have lost their text must not take each other's place."""
    while name in copy:
        name = f"{name} {len(copy)}"
    return name


def _walk_call(call: Json, visit: _Visit) -> Json:
    members = {}
    if (raw := call.get("rawOutput")) is not None:
        members["rawOutput"] = _walk(raw, "text", visit)
    if isinstance(content := call.get("content"), list):
        # ACP's diffs and terminals are for the person.
        roles: Iterator[_Role] = (
            "unread" if as_object(item).get("type") in ("diff", "terminal") else "text" for item in content
        )
        members["content"] = [_walk(item, role, visit) for item, role in zip(content, roles, strict=True)]
    elif content is not None:
        members["content"] = _walk(content, "text", visit)
    return members


class _Piece(msgspec.Struct):
    text: str
    role: _Role
    # Where it is in the output, or past its end if it is not there.
    start: int = 0


class Output:
    """The result of one tool call."""

    def __init__(self, call: Json) -> None:
        self._call = call
        self._pieces: list[_Piece] = []
        self._shown: list[str] = []
        self._length = 0
        _walk_call({"rawOutput": call.get("rawOutput")}, self._note)
        self._show(self._pieces)
        # ACP's `content` mostly says again what `rawOutput` does.
        first, said = len(self._pieces), "".join(self._shown)
        if call.get("content"):
            _walk_call({"content": call["content"]}, self._note)
            self._show(self._pieces[first:], said)
        self.text: str | None = "".join(self._shown) if self._shown or call.get("rawOutput") is not None else None

    def _note(self, text: str, role: _Role) -> str:
        self._pieces.append(_Piece(text, role))
        return text

    def _show(self, pieces: list[_Piece], said: str = "") -> None:
        gap = "\n"
        for number, piece in enumerate(pieces):
            if said and piece.role == "text" and number < _MOST_SEARCHES and _FENCED.sub(r"\1", piece.text) in said:
                piece.role = "unread"
            if piece.role != "unread":
                self._shown += (gap, piece.text) if self._shown else (piece.text,)
                piece.start = self._length and self._length + len(gap)
                self._length, gap = piece.start + len(piece.text), ": " if piece.role == "key" else "\n"

    def replaced(self, text: str) -> Json:
        """The call's members, with `text` as all that they say. Their shape stays, as far as it can."""
        roles = [piece.role for piece in self._pieces]
        main = next((role for role in ("text", "value") if role in roles), None)
        if main is None:
            return self._filled(text)
        first = roles.index(main)
        texts = (text if number == first else "" for number in range(len(roles)))
        return _walk_call(self._call, lambda *_: next(texts))

    def _filled(self, text: str) -> Json:
        """For a result that has no text yet."""
        raw = as_object(self._call.get("rawOutput"))
        key = next((key for key in raw if key in _TEXT_KEYS and raw[key] == ""), None)
        blank = _walk_call(self._call, lambda *_: "")
        return blank | {"rawOutput": blank["rawOutput"] | {key: text} if key else text}

    def redacted(self, texts: Collection[str]) -> Json | None:
        """The call's members, with a marker for each of `texts`. None if the model would read none of those."""
        shown = self.text or ""
        spans = covered(shown, texts)
        if not spans:
            return None
        # What is not shown loses the same: a copy of a part of the output by its place, and the rest by a search.
        rest, end = [], len(shown)
        for number, piece in enumerate(piece for piece in self._pieces if piece.role == "unread"):
            fenced = _FENCED.match(piece.text)
            piece.start = shown.find(fenced[1] if fenced else piece.text) if number < _MOST_SEARCHES else -1
            if piece.start < 0:
                piece.start, end = end + 1, end + 1 + len(piece.text)
                rest.append(piece.text)
            elif fenced:
                piece.text = fenced[1]
        if rest:
            tail = [(0, end)] if spans == [(0, len(shown))] else covered("\n".join(rest), texts)
            spans += [(start + len(shown) + 1, stop + len(shown) + 1) for start, stop in tail]
        pieces, ends = iter(self._pieces), [stop for _, stop in spans]

        def mark(text: str, _: _Role) -> str:
            piece = next(pieces)
            marked = _marked(piece, spans, bisect_right(ends, piece.start))
            return marked if piece.text is text else text.replace(piece.text, marked, 1)

        return _walk_call(self._call, mark)


def _marked(piece: _Piece, spans: list[Span], index: int) -> str:
    """`index` is that of the first span which ends after the piece starts."""
    parts: list[str] = []
    at, text = 0, piece.text
    while index < len(spans) and (start := spans[index][0] - piece.start) < len(text):
        parts += (text[at : max(start, 0)], REDACTED)
        at, index = spans[index][1] - piece.start, index + 1
    return "".join([*parts, text[at:]])


def with_output(call: Json, text: str) -> Json:
    """`call`, saying nothing but `text`. One that is too deep to walk loses its shape."""
    if jsonio.deeper_than([call.get(key) for key in _MEMBERS], 256):
        return {key: item for key, item in call.items() if key not in _MEMBERS} | {"rawOutput": text}
    return call | Output(call).replaced(text)


def without(text: str, texts: Collection[str]) -> str:
    """With a marker for each of `texts`."""
    return _marked(_Piece(text, "text"), covered(text, texts), 0)
