"""Policies as running code: reading, loading and swapping them, and calling into one. It knows no agent."""
