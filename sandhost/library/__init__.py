"""Text analysis that both the host and policies need. It imports nothing of the host."""
