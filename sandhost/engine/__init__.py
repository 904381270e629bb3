"""From an event to a decision. It knows no agent, script language or database."""
