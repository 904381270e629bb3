import pytest

from sandhost.adapters.agents.dialect import Moment
from sandhost.adapters.agents.dialects import DIALECTS
from tests.agents.support_table import ROW_OF, ROWS, supports

AGENT_OF = {row: agent for agent, row in ROW_OF.items()} | {
    "Cline extension": "cline",
    "Sypha": "sypha",
    "Cursor": "cursor",
}
COLUMNS = {
    "Ask": (all, Moment.BEFORE_TOOL, "ask"),
    "Approve": (any, Moment.BEFORE_TOOL, "approve"),
    "Rewrite a call": (any, Moment.BEFORE_TOOL, "rewrite"),
    "Refuse a prompt": (any, Moment.PROMPT, "deny"),
    "Rewrite a prompt": (any, Moment.PROMPT, "rewrite"),
    "Stop after a tool": (any, Moment.AFTER_TOOL, "deny"),
    "Replace an output": (any, Moment.AFTER_TOOL, "replace"),
    "Resume a turn": (any, Moment.TURN_END, "resume"),
    "Shows `notify`": (any, Moment.BEFORE_TOOL, "tell"),
}


@pytest.mark.parametrize("row", ROWS)
def test_the_docs_say_what_the_dialects_do(row):
    dialect = DIALECTS[AGENT_OF[row]]
    # Cline's command line has names of its own for the installed files.
    events = [on for on in dialect.events.values() if on.installed != (row == "Cline CLI")]
    expected = {
        column: among(getattr(on, template) is not None for on in events if on.moment is moment)
        for column, (among, moment, template) in COLUMNS.items()
    }
    if row == "Cline CLI":
        expected["Refuse a prompt"] = False  # it is told, but does not wait for the answer
    assert {column: supports(row, column) for column in COLUMNS} == expected
    if row != "Cline extension":
        assert supports(row, "Exit status") == dialect.reports_exit_status
