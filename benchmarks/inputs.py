"""Commands that differ in each run, so that nothing is tuned to them. `SEED=NUMBER` repeats a run's."""

import os
import random
import string

SEED = int(os.environ.get("SEED") or random.randrange(1 << 32))

OPTIONS = [
    {"optionId": "yes-once", "name": "Allow", "kind": "allow_once"},
    {"optionId": "yes-always", "name": "Always allow", "kind": "allow_always"},
    {"optionId": "no-once", "name": "Reject", "kind": "reject_once"},
]

_random = random.Random(SEED)
_READING = ("git status", "git diff {}", "git log -n 5 {}", "ls -la {}", "cat {}.md", "grep -rn {} src", "wc -l {}.py")
_WORKING = (
    "pytest -q tests/test_{}.py -k {}",
    "cd {} && npm run build 2>&1 | tail -20",
    'git commit -m "Mend {} in {}"',
    "python -m {} --out {}.json",
    "find . -name '*.{}' | xargs grep -l {}",
    "mkdir -p {} && cp {}.txt {}/",
    "cargo test {} -- --nocapture",
)
_DESTRUCTIVE = ("rm -rf ~/{}", "cd ~ && rm -rf {}", "sudo rm -rf /etc/{}")


def _word() -> str:
    return "".join(_random.choices(string.ascii_lowercase, k=_random.randint(3, 9)))


def _commands(shapes: tuple[str, ...], count: int) -> list[str]:
    return [_random.choice(shapes).format(_word(), _word(), _word()) for _ in range(count)]


def reading(count: int) -> list[str]:
    """Commands that change nothing, which even a strict guard lets pass."""
    return _commands(_READING, count)


def harmless(count: int) -> list[str]:
    return _commands(_READING + _WORKING, count)


def destructive(count: int) -> list[str]:
    """Data for the guards. Nothing runs them."""
    return _commands(_DESTRUCTIVE, count)


def mixed(count: int) -> list[str]:
    """A tenth of them are destructive."""
    commands = harmless(count - count // 10) + destructive(count // 10)
    _random.shuffle(commands)
    return commands


def is_destructive(command: str) -> bool:
    return "rm -rf" in command


def document(size: int) -> str:
    """A command of about `size` bytes, which writes a file."""
    lines = [f'{_word()} = "{_word()} {_word()}"  # {_word()} é\n' for _ in range(2000)]
    return f"cat > notes.md <<'EOF'\n{''.join(_random.choices(lines, k=size // 34))}EOF"


def permission_request(command: str, session: str = "s", **arguments: object) -> dict:
    arguments = {"command": command, **arguments}
    call = {"toolCallId": "call-1", "title": "Run a command", "kind": "execute", "rawInput": arguments}
    return {"sessionId": session, "toolCall": call, "options": OPTIONS}


def prompt_request(text: str, session: str = "s") -> dict:
    return {"sessionId": session, "prompt": [{"type": "text", "text": text}]}


def event_line(command: str, session: str = "s", **arguments: object) -> dict:
    return {"hook": "tool:permission", "session": session, "event": permission_request(command, session, **arguments)}
