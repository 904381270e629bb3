"""Text, JSON, files and the diagnostic log."""
