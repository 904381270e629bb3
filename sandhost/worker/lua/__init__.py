"""Lua policies: a runtime for each session, in one worker."""
