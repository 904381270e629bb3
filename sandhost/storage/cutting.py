"""Masks a text for the log and shortens it, so that what was run, and above all what was stopped, stays."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from sandhost.detection import mask_secrets

LONGEST_TEXT = 8192
MOST_ITEMS = 256
# A stopped command may keep this much, as any of it can be the cause.
_LONGEST_STOP = 262_144
# Of a longer text that was not stopped, only the start is read.
_LONGEST_READ = 65_536
# What stays at each end of a here-document or a line that is shortened, and around a word of the reason.
_ENDS = 200
_MOST_WORDS = 40
_MOST_DOCUMENTS = 100

_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]{0,8}(['"\\]?)([\w.-]{1,64})""")
# A here-document that goes to one of these, and no further, is only data.
_STORES = re.compile(r"\b(?:cat|tee|git commit)\b[^|;&]*$")
_TARGET = re.compile(r"""(?:>|\btee(?: -a)?)\s*['"]?([^\s'"<>]+)""")
_LONG_LINE = re.compile(rf"^.{{{4 * _ENDS},}}", re.MULTILINE)
_CUT = re.compile(r"\[… [\d,]+ (?:characters|more) …\]")

_Span = tuple[int, int]


def is_cut(text: str) -> bool:
    return "…" in text and bool(_CUT.search(text))


def _mark(count: int, what: str = "characters") -> str:
    return f"[… {count:,} {what} …]"


def safe_text(text: str, stop: str | None = None) -> str:
    """`stop` is the reason, if a policy objected. It is masked first, so that a cut cannot leave half a secret."""
    if len(text) > _LONGEST_READ and stop is None:
        start = mask_secrets(text[: 2 * LONGEST_TEXT])[: LONGEST_TEXT - _ENDS]
        return start + _mark(len(text) - len(start))
    text = mask_secrets(text)
    # Records from before there were marks have one character more.
    if len(text) <= LONGEST_TEXT + 1:
        return text
    most, named = LONGEST_TEXT if stop is None else _LONGEST_STOP, list(_around_words(text, stop or ""))
    documents = list(_here_documents(text))
    # From what is least likely to matter, until it fits.
    dropped = [_middle(start, end) for start, end, is_data in documents if is_data]
    if len(short := _without(text, dropped, named)) <= most:
        return short
    dropped += [_middle(start, end) for start, end, _ in documents]
    if len(short := _without(text, dropped, named)) <= most:
        return short
    dropped += [_middle(*line.span()) for line in _LONG_LINE.finditer(text)]
    if len(short := _without(text, dropped, named)) <= most:
        return short
    return _without(short, [(most // 5, len(short) - most // 5)], _around_words(short, stop or ""))


def safe_texts(texts: Sequence[str], stop: str | None) -> list[str]:
    """Of too many, those that the reason names stay, with the first and the last."""
    if len(texts) > MOST_ITEMS:
        named = [place for place, text in enumerate(texts) if stop and (os.path.basename(text) or text) in stop]
        ends = [*range(MOST_ITEMS // 4), *range(len(texts) - MOST_ITEMS // 4, len(texts))]
        longest = sorted(named, key=lambda place: -len(os.path.basename(texts[place])))[: MOST_ITEMS // 4]
        kept = sorted({*ends, *longest})
        texts = [*(texts[place] for place in kept), _mark(len(texts) - len(kept), "more")]
    return [safe_text(text, stop) for text in texts]


def _middle(start: int, end: int) -> _Span:
    return (start + _ENDS, end - _ENDS) if end - start >= 4 * _ENDS else (0, 0)


def _here_documents(text: str) -> Iterator[tuple[int, int, bool]]:
    """Where each body starts and ends, and whether it is only data."""
    place = 0
    for _ in range(_MOST_DOCUMENTS):
        if not (opener := _HERE_DOCUMENT.search(text, place)) or not (start := text.find("\n", opener.end()) + 1):
            return
        if not (closer := re.compile(rf"\n\t*{re.escape(opener[2])}\r?(?:\n|\Z)").search(text, start - 1)):
            return
        place, end = closer.end(), closer.start()
        line = text[max(text.rfind("\n", 0, opener.start()) + 1, opener.start() - _ENDS) : start - 1][: 4 * _ENDS]
        expands = not opener[1] and (text.find("$(", start, end) >= 0 or text.find("`", start, end) >= 0)
        # A file that is named again may be a script that is run.
        is_used = any(os.path.basename(name) in text[end : end + LONGEST_TEXT] for name in _TARGET.findall(line)[:4])
        yield start, end, bool(_STORES.search(line)) and not expands and not is_used


def _around_words(text: str, reason: str) -> Iterator[_Span]:
    """A reason tends to name the command or the file. A word that is all over the text points to nothing."""
    for word in list(dict.fromkeys(re.findall(r"[\w./~=-]{2,80}(?<!\.)", reason)))[:_MOST_WORDS]:
        first, last = text.find(word), text.rfind(word)
        if first >= 0 and text.find(word, first + 1, last) < 0:
            yield from ((max(0, place - _ENDS), place + _ENDS) for place in {first, last})


def _without(text: str, dropped: Iterable[_Span], kept: Iterable[_Span]) -> str:
    """Puts a mark in place of each part that is in `dropped` and not in `kept`."""
    edges = [(place, step, 0) for start, end in dropped for place, step in ((start, 1), (end, -1))]
    edges += [(place, 0, step) for start, end in kept for place, step in ((start, 1), (end, -1))]
    parts: list[str] = []
    shown, cut_from, dropping, keeping = 0, None, 0, 0
    for place, drop, keep in sorted(edges):
        dropping, keeping = dropping + drop, keeping + keep
        if dropping > 0 and keeping <= 0:
            cut_from = place if cut_from is None else cut_from
        elif cut_from is not None:
            if place - cut_from > _ENDS:
                parts += (text[shown:cut_from], _mark(place - cut_from))
                shown = place
            cut_from = None
    return "".join([*parts, text[shown:]])
