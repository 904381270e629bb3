"""`add`, `update` and `remove`: other people's policies, fetched as data and pinned."""
