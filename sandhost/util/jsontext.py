"""Changes JSON text in place, so that its comments and layout stay.

The `json` module does the parsing, on a copy whose comments are blanked. `uninstall` must work when any other package
is missing, so this uses the standard library only.
"""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

# A string or comment that is never closed takes the rest, which keeps the scan linear.
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{,]\s*,|(,)(?=\s*[\]}}])", re.DOTALL)
_TOKEN = re.compile(r"[^\s,:]")
_decode = json.JSONDecoder().raw_decode


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Keeps every offset and line number."""
    return pattern.sub(lambda match: re.sub(r"[^\r\n]", " ", match[0]) if match[1] else match[0], text)


def without_comments(text: str) -> str:
    return _blank(_COMMENT, text)


def without_trailing_commas(text: str) -> str:
    return _blank(_TRAILING_COMMA, text)


def _plain(text: str) -> str:
    return without_trailing_commas(without_comments(text))


class _Item(NamedTuple):
    """Offsets of a member or an element."""

    start: int
    value: int
    end: int


def _items(container: str) -> Iterator[_Item]:
    plain = _plain(container)

    def after(offset: int) -> int:
        found = _TOKEN.search(plain, offset)
        return found.start() if found else len(plain)

    end = 1
    while (start := after(end)) < len(plain) - 1:
        value = after(_decode(plain, start)[1]) if plain[0] == "{" else start
        end = _decode(plain, value)[1]
        yield _Item(start, value, end)


def _comma_after(container: str, item: _Item) -> int | None:
    rest = without_comments(container)[item.end :].lstrip()
    return len(container) - len(rest) if rest.startswith(",") else None


def _keyed(container: dict[str, Any] | list[Any]) -> list[tuple[str, Any]]:
    """An element is known by its whole value."""
    return [*container.items()] if isinstance(container, dict) else [(json.dumps(each), each) for each in container]


def _cut(text: str, offset: int | None) -> str:
    return text if offset is None else text[:offset] + text[offset + 1 :]


class _Writer(NamedTuple):
    indent: str
    newline: str

    def dump(self, value: Any, margin: str) -> str:
        return json.dumps(value, indent=self.indent, ensure_ascii=False).replace("\n", self.newline + margin)

    def comments(self, text: str, margin: str) -> str:
        """Those in text that is about to go, each on a line of its own."""
        return "".join(comment + self.newline + margin for comment in _COMMENT.findall(text) if comment)

    def remove(self, text: str, index: int, margin: str) -> str:
        items = list(_items(text))
        item, comma = items[index], _comma_after(text, items[index])
        before, after = text[: item.start], _cut(text, comma)[item.end :]
        if comma is None and index:
            before = _cut(before, _comma_after(text, items[index - 1]))
        before += self.comments(text[item.start : item.end], margin)
        # The line break before the item may be what ends a comment.
        if after.startswith(("\r", "\n")) or len(without_comments(before).rstrip()) == len(before.rstrip()):
            before = before.rstrip()
        return text[0] + text[-1] if not (before + after)[1:-1].strip() else before + after

    def insert(self, text: str, index: int, source: str, outer: str, margin: str) -> str:
        items, line = list(_items(text)), self.newline + margin
        if index < len(items):
            return f"{text[: items[index].start]}{source},{line}{text[items[index].start :]}"
        head = text[:-1].rstrip()
        if not items:
            return head + line + source + self.newline + outer + text[-1]
        tail, end = text[len(head) :], items[-1].end
        if _comma_after(text, items[-1]):
            return f"{head}{line}{source},{tail}"
        return f"{head[:end]},{head[end:]}{line}{source}{tail}"

    def rewrite(self, text: str, old: Any, new: Any, outer: str) -> str:
        """`text` holds `old`, and starts on a line that is indented by `outer`."""
        if json.dumps(old) == json.dumps(new):
            return text
        if type(old) is not type(new) or not isinstance(old, dict | list):
            return self.comments(text, outer) + self.dump(new, outer)
        first = next(_items(text), None)
        own_line = first and re.search(r"\n([ \t]*)\Z", text[: first.start])
        margin = own_line[1] if own_line else outer + self.indent
        is_object = isinstance(old, dict)
        was, now = _keyed(old), _keyed(new)
        matcher = SequenceMatcher(None, [key for key, _ in was], [key for key, _ in now], autojunk=False)
        # From the end, so that the places of the earlier items hold.
        for tag, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
            if tag == "equal" or (not is_object and end - start == new_end - new_start):
                changes = zip([*_items(text)][start:end], was[start:end], now[new_start:new_end], strict=True)
                for item, (_, before), (_, after) in reversed([*changes]):
                    changed = self.rewrite(text[item.value : item.end], before, after, margin)
                    text = text[: item.value] + changed + text[item.end :]
                continue
            for index, (key, value) in enumerate(now[new_start:new_end], end):
                label = f"{self.dump(key, '')}: " if is_object else ""
                text = self.insert(text, index, label + self.dump(value, margin), outer, margin)
            for index in reversed(range(start, end)):
                text = self.remove(text, index, margin)
        return text


def patched(text: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    """`text`, which holds `old`, changed as little as it takes to hold `new`."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not _plain(text).strip():
        text = (text.rstrip() + newline).lstrip() + "{}" + newline
    plain = _plain(text)
    start, end = plain.index("{"), plain.rindex("}") + 1
    indent = re.search(r'^[ \t]+(?=")', text, re.MULTILINE)
    writer = _Writer(indent[0] if indent else "  ", newline)
    return text[:start] + writer.rewrite(text[start:end], old, new, "") + text[end:]
