"""What a hook returned, checked against the catalogue."""

import re
from typing import Any, Literal

import msgspec

from sandhost.errors import PolicyFault, without_secrets
from sandhost.jail.frames import check_json, readable
from sandhost.model.catalogue import TURN_END, Hook
from sandhost.model.decisions import Verdict
from sandhost.util.jsonio import Json
from sandhost.util.text import one_line, plain_lines, unknown
from sandhost.views.message_text import text_block

LONGEST_REASON = 1000
# On `turn:end` the reason is the agent's next prompt, such as the output of a failed check.
_LONGEST_INSTRUCTION = 10_000

# By shape: the other keys that it may have, besides those that go with any.
_SHAPES = {
    "block": ("reason", "rule", "unless"),
    "ask": ("reason", "rule", "unless"),
    "approve": ("optionId",),
    "handled": ("reply",),
    "transform": (),
}
_WITH_ANY = ("context", "redact")
_KEYS = (*_SHAPES, *_WITH_ANY, "reason", "rule", "unless", "optionId", "reply")
_RULE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/-]{0,63}")


class Answer(msgspec.Struct):
    verdict: Verdict = "continue"
    reason: str | None = None
    option_id: str | None = None
    transform: Json | None = None
    reply: list[Json] | None = None
    context: str | None = None
    rule: str | None = None
    unless: dict[str, str] = {}
    redact: list[str] = []
    # It stands in for a policy that might have redacted.
    hides_output: bool = False

    @property
    def action(self) -> Verdict | Literal["transform", "redact", "context"]:
        if self.verdict != "continue":
            return self.verdict
        if self.transform is not None:
            return "transform"
        return "redact" if self.redact or self.hides_output else "context" if self.context else "continue"


def _wrong(message: str) -> PolicyFault:
    return PolicyFault("error", message)


def read_answer(hook: Hook, value: Any) -> Answer:
    choices = f"{hook.name} may return nothing, or a table with one of: {', '.join(hook.returns)}"
    if not isinstance(value, dict) or not value:
        raise _wrong(choices)
    if "reason" in value:
        value["reason"] = readable(value["reason"])
    check_json(value, "the result")
    for key in value:
        if key not in _KEYS:
            raise _wrong(f"the result has an {unknown('key', key, _KEYS)}")
    shapes = [key for key in value if key in _SHAPES]
    shape = shapes[0] if shapes else None
    if len(shapes) > 1:
        raise _wrong(f"the result has both {' and '.join(sorted(shapes))}; return one of them")
    for key in value:
        if key in _SHAPES or key in _WITH_ANY:
            if key not in hook.returns:
                raise _wrong(f'{choices}; not "{key}"')
        elif shape is None or key not in _SHAPES[shape]:
            raise _wrong(f'"{key}" does not go with "{shape}"' if shape else choices)

    answer = Answer(context=_text(value, "context"), option_id=_text(value, "optionId"), rule=_text(value, "rule"))
    if answer.rule is not None and not _RULE.fullmatch(answer.rule):
        raise _wrong('"rule" must be a short name with no spaces, such as "git.discard"')
    if shape == "transform":
        if not isinstance(value[shape], dict):
            raise _wrong('"transform" must be the event')
        answer.transform = value[shape]
    elif shape:
        if value[shape] is not True:
            raise _wrong(f'"{shape}" must be true; return nothing to let the event pass')
        answer.verdict = shape
    if reason := _text(value, "reason"):
        answer.reason = fitted_reason(hook, reason)
    if "unless" in value:
        answer.unless = _suggestion(value["unless"])
    if "redact" in value:
        answer.redact = _texts(value["redact"])
    if shape == "handled":
        answer.reply = _blocks(value.get("reply"))
    return answer


def _suggestion(given: object) -> dict[str, str]:
    if not isinstance(given, dict) or len(given) > 1 or not all(isinstance(entry, str) for entry in given.values()):
        raise _wrong('"unless" must be a table with one setting, and the string to add to it')
    # One that would have to be cut or escaped could not be pasted.
    return {
        key: entry for key, entry in given.items() if key.isidentifier() and one_line(key + entry, 300) == key + entry
    }


def fitted_reason(hook: Hook, reason: str) -> str:
    # Masked before it is cut, so that the cut cannot leave half a secret.
    reason = without_secrets(reason.strip()[: 2 * _LONGEST_INSTRUCTION])
    return plain_lines(reason[:_LONGEST_INSTRUCTION]) if hook is TURN_END else one_line(reason, LONGEST_REASON)


def _text(value: Json, key: str) -> str | None:
    text = value.get(key)
    if text is not None and not isinstance(text, str):
        raise _wrong(f'"{key}" must be a string')
    return text


def _texts(given: object) -> list[str]:
    if given == {}:  # Lua's empty list
        return []
    if not isinstance(given, list) or not all(isinstance(text, str) for text in given):
        raise _wrong('"redact" must be a list of strings')
    return given


def _blocks(reply: object) -> list[Json]:
    if isinstance(reply, str):
        return [text_block(reply)]
    if isinstance(reply, list) and all(map(_is_block, reply)):
        return reply
    raise _wrong('"reply" must be a string or a list of content blocks')


def _is_block(block: object) -> bool:
    if not isinstance(block, dict) or not isinstance(block.get("type"), str):
        return False
    return block["type"] != "text" or isinstance(block.get("text"), str)
