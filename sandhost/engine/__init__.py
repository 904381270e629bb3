"""From an event to a decision. It knows no agent and no script language."""
