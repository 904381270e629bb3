"""`sandhost ui`: the page, on one user's own log and policies."""
