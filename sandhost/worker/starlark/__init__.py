"""Starlark policies. Only a worker that runs one imports this package."""
