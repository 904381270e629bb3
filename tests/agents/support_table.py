"""The table in docs/agents.md of what each agent supports."""

from tests.support.home import ROOT


def _read():
    text = (ROOT / "docs/agents.md").read_text().partition("## What each agent supports")[2]
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.split("\n\n")[1].splitlines())
    return {row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows}


ROWS = _read()
ROW_OF = {
    "claude": "Claude Code",
    "codex": "Codex",
    "gemini": "Gemini CLI",
    "copilot": "Copilot CLI",
    "cline": "Cline CLI",
    "opencode": "OpenCode",
    "qwen": "Qwen Code",
    "pi": "pi",
}


def supports(row, column):
    """A cell that is not a plain "no" says when the agent can."""
    return ROWS[ROW_OF.get(row, row)][column] != "no"
