"""The Agent Client Protocol: its translation, which hydra shares, and a proxy between an editor and an agent."""
