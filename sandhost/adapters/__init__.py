"""Translation between an agent's protocol and the host. No adapter knows a script language."""
