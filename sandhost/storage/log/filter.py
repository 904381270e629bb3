"""Which records a search is for: as terms for the index, as SQL that narrows the rows, and as the final test."""

import math
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import msgspec

from sandhost.errors import BadInput
from sandhost.storage.log.terms import ANY, OBJECTED, WORDY, lowered, term, terms_of, text_of, trigrams
from sandhost.storage.records import HIDDEN_AGENT, Record
from sandhost.storage.tables import Tables, storable

NO_LAST_ID = 1 << 62

_LONGEST_SEARCH = 1000
# Reading this many rows is quicker than asking the index.
_FEW_IDS = 256
_PHRASE_OR_WORD = re.compile(r'(?<!\S)"([^"]+)"(?!\S)|(\S+)')
# What JSON may escape or LIKE treats specially; and with it i and k, which the lower case of other letters has too.
_ESCAPABLE = re.compile(r"[^A-Za-z0-9./=:@-]+")
_UNSURE = re.compile(r"[^a-hjl-z0-9./=:@-]+")
_LONGEST_PATTERN = 60


class Query(msgspec.Struct, kw_only=True):
    # The values to accept. With none, any.
    agent: Sequence[str] = ()
    session: Sequence[str] = ()
    hook: Sequence[str] = ()
    user: Sequence[str] = ()
    verdict: Sequence[str] = ()
    # One that decided, faulted or was lifted; or that in audit mode would have given `verdict`.
    policy: Sequence[str] = ()
    rule: Sequence[str] = ()
    # Words and "quoted phrases", all of which the record must have, in any case.
    text: str = ""
    # Only records with audit results, or with faults: of `policy`, if that is given.
    audit: bool = False
    faults: bool = False
    # Any stop, also one that was lifted or only audited.
    objected: bool = False
    # since <= time < until.
    since: float = 0
    until: float = math.inf
    # Ids, which are not themselves included.
    after: int = 0
    before: int = NO_LAST_ID


def _pattern(text: str) -> str:
    """For LIKE, which the JSON in lower case of any record with this text matches."""
    return _UNSURE.sub("%", f" {text[:_LONGEST_PATTERN]} ".lower())


def _listing(field: str) -> str:
    return f"""'%"{field}":[%'"""


class Filter:
    def __init__(self, query: Query, tables: Tables) -> None:
        if len(query.text) > _LONGEST_SEARCH:
            raise BadInput(f"the text to search for is longer than {_LONGEST_SEARCH} characters")
        self.query = query
        self.tables = tables
        # Records past this id may hold secrets that an earlier sandhost did not know.
        self.masked_until = NO_LAST_ID
        self._phrases = [phrase or word for phrase, word in _PHRASE_OR_WORD.findall(lowered(storable(query.text)))]
        # A record must have one term of each.
        self._choices = [set(map(storable, terms)) for terms in self._term_choices() if terms]

    def _term_choices(self) -> list[list[str]]:
        query = self.query
        fields = ("session", "rule", "user", "agent", "hook")
        choices = [[term(field, value) for value in getattr(query, field)] for field in fields]
        policies, verdicts = query.policy or [ANY], query.verdict or [ANY]
        if query.faults:
            choices.append([term("fault", name) for name in policies])
        if query.audit or query.policy:
            roles = ["audit"] if query.audit else ["audit", "policy"]
            choices.append([term(role, name, verdict) for role in roles for name in policies for verdict in verdicts])
        else:
            choices.append([term("verdict", verdict) for verdict in query.verdict])
        return [*choices, [OBJECTED] * query.objected]

    @property
    def uses_index(self) -> bool:
        query = self.query
        if query.before - query.after <= _FEW_IDS:
            return False
        is_narrow = self._choices or self._phrases or query.since or query.until < math.inf
        return bool(is_narrow) and not (HIDDEN_AGENT in query.agent and self.tables.has_probes)

    def index_choices(self) -> list[set[str]]:
        """Trigrams that do not overlap come first, from each word in turn, as those narrow the search soonest."""
        words = [trigrams(word) or [word] for phrase in self._phrases for word in phrase.split()]
        ordered = ([grams[-1], *grams[::3], *grams] for grams in words)
        grams = dict.fromkeys(gram for turn in zip_longest(*ordered) for gram in turn if gram)
        return [*self._choices, *({gram, WORDY} for gram in grams)]

    def where(self, after: int, last: int, ids: str = "") -> tuple[str, list[Any]]:
        """For the ids `after` < id <= `last`, or else those listed. More rows may pass it than match."""
        query, tables = self.query, self.tables
        values: list[Any] = []

        def bound(value: object) -> str:
            values.append(value)
            return f"${len(values)}"

        tests = [f"{column} = {bound(value)}" for column, value in tables.scope.items()]
        if ids:
            tests.append(f"id IN ({ids})")
        else:
            tests += (f"id > {bound(max(after, query.after))}", f"id <= {bound(min(last, query.before - 1))}")
        if query.since:
            tests.append(f"time >= {bound(float(query.since))}")
        if query.until < math.inf:
            tests.append(f"time < {bound(float(query.until))}")
        for column in ("agent", "session", "hook", *["verdict"] * (not query.policy and not query.audit)):
            if accepted := getattr(query, column):
                tests.append(f"{column} IN ({', '.join(bound(tables.column_text(each)) for each in accepted)})")
        if tables.has_probes:
            tests.append("record != '{}'" if query.agent else f"agent != '{HIDDEN_AGENT}'")
        # A quote inside a string of the record is escaped, so no command can pass for a part of its JSON.
        for field in ("user", "policy", "rule"):
            if accepted := getattr(query, field):
                patterns = (f'%"{field}":"{_ESCAPABLE.sub("%", each[:_LONGEST_PATTERN])}%' for each in accepted)
                tests.append(f"({' OR '.join(f'record LIKE {bound(each)}' for each in patterns)})")
        tests += [f"record LIKE {_listing(field)}" for field in ("audit", "faults") if getattr(query, field)]
        if query.objected:
            others = f"record LIKE {_listing('audit')} OR record LIKE {_listing('lifted')}"
            tests.append(f"(verdict IN ('block', 'ask') OR {others})")
        tests += [f"lower(record) LIKE {bound(_pattern(phrase))}" for phrase in sorted(self._phrases, key=len)[-3:]]
        return " AND ".join(tests), values

    def matches(self, record: Record) -> bool:
        """For a row that has passed `where`."""
        if self._choices and any(map(terms_of(record).isdisjoint, self._choices)):
            return False
        return not self._phrases or all(map(text_of(record).__contains__, self._phrases))
