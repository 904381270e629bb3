"""Writes sandhost's hooks into agents' settings, and reads what would switch them off."""
