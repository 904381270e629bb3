"""What a record can be found by."""

from sandhost.model.decisions import STOPS
from sandhost.storage.records import Record

# Stands for any policy, or any verdict.
ANY = ""
# A stop, also one that was lifted or only audited.
OBJECTED = "\0objected"
# Its words are too many to index, so every search by text reads it.
WORDY = "\0wordy"


def term(field: str, value: str, verdict: str = ANY) -> str:
    return f"\0{field}\0{verdict}\0{value}"


def terms_of(record: Record) -> set[str]:
    verdict = record.verdict
    terms = {
        term("agent", record.agent),
        term("session", record.session),
        term("hook", record.hook),
        term("verdict", verdict),
    }
    if record.user:
        terms.add(term("user", record.user))
    own = record.server_verdict
    if verdict == "continue" and not (record.policy or record.faults or record.audit or record.lifted or own):
        return terms
    involved = [
        record.policy,
        own.policy if own else None,
        *(each.policy for each in record.faults),
        *(each.policy for each in record.lifted),
    ]
    terms.update(term("policy", name, each) for name in involved if name for each in (ANY, verdict))
    terms.update(term("fault", name) for fault in record.faults for name in (ANY, fault.policy))
    for entry in record.audit:
        terms.update(term("audit", name, each) for name in (ANY, entry.policy) for each in (ANY, entry.verdict))
    rules = [
        record.rule,
        own.rule if own else None,
        *(each.rule for each in record.audit),
        *(each.rule for each in record.lifted),
    ]
    terms.update(term("rule", rule) for rule in rules if rule)
    if verdict in STOPS or record.audit or record.lifted:
        terms.add(OBJECTED)
    return terms


def text_of(record: Record) -> str:
    """All that a search by text looks at, in lower case."""
    texts = [record.session, record.user, record.cwd, record.project, record.policy, record.rule, record.reason]
    for tool in (record.tool, record.rewritten_tool):
        if tool:
            texts += (tool.name, tool.server, tool.server_tool, tool.cwd, *tool.commands, *tool.paths, *tool.urls)
    if own := record.server_verdict:
        texts += (own.policy, own.rule, own.reason)
    for fault in record.faults:
        texts += (fault.policy, fault.message)
    for entry in record.audit:
        texts += (entry.policy, entry.rule, entry.reason)
    return lowered("\n".join(filter(None, texts)))


def lowered(text: str) -> str:
    """Greek's sigma is the one letter whose lower case depends on its place in a word."""
    return text.lower().replace("ς", "\N{GREEK SMALL LETTER SIGMA}")


def trigrams(word: str) -> list[str]:
    return [word[start : start + 3] for start in range(len(word) - 2)]
