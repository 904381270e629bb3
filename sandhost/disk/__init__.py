"""The person's files: what git could bring back, copies of the rest, and `sandhost undo`."""
