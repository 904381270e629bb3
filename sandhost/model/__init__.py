"""What every part speaks of, each declared once: hooks, events, decisions, permissions and calls to the host."""
