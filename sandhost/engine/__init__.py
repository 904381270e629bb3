"""From an event to a decision. It opens no file, socket or process, and knows no agent and no script language."""
