"""Agents that run a program for each event: Sypha, Cline, Claude Code, Codex, Gemini, Copilot and Cursor."""
