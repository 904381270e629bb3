"""Where any of many texts is in a long one, in time that is linear in their sizes."""

from collections.abc import Collection, Iterator

Span = tuple[int, int]

# Up to this many are quicker to find one by one.
_FEW = 128
# The automaton holds only this much of each text, from its middle: tokens and keys of one kind share their ends.
_ANCHOR = 32
_MOST_TEXTS = 50_000
_MOST_STEPS = 500_000
_CHARACTERS_IN_A_STEP = 1024


def _one_by_one(whole: str, texts: Collection[str]) -> Iterator[tuple[int, str]]:
    for text in texts:
        start = -1
        while (start := whole.find(text, start + 1)) >= 0:
            yield start, text


def _all_at_once(whole: str, texts: Collection[str]) -> Iterator[tuple[int, str]]:
    """Also yields places where only a text's middle is."""
    import ahocorasick  # type: ignore[import-not-found]

    by_anchor: dict[str, list[tuple[int, str]]] = {}
    for text in texts:
        lead = max(0, len(text) - _ANCHOR) // 2
        anchor = text[lead : lead + _ANCHOR]
        by_anchor.setdefault(anchor, []).append((lead + len(anchor) - 1, text))
    automaton = ahocorasick.Automaton()
    for anchor, owners in by_anchor.items():
        automaton.add_word(anchor, owners)
    automaton.make_automaton()
    for last, owners in automaton.iter(whole):
        for reach, text in owners:
            yield last - reach, text


def covered(whole: str, texts: Collection[str]) -> list[Span]:
    """In order, with those that overlap joined. Where finding them would take too long, that is all of `whole`."""
    texts = {text for text in texts if 0 < len(text) <= len(whole)}
    if len(texts) > _MOST_TEXTS or whole in texts:
        return [(0, len(whole))]
    found, steps = [], 0
    for start, text in (_one_by_one if len(texts) <= _FEW else _all_at_once)(whole, texts):
        steps += 1 + len(text) // _CHARACTERS_IN_A_STEP
        if steps > _MOST_STEPS:
            return [(0, len(whole))]
        if start >= 0 and whole.startswith(text, start):
            found.append((start, start + len(text)))
    spans: list[Span] = []
    for start, end in sorted(found):
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans
