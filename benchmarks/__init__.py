"""Measurements. docs/performance.md has the current figures; `python -m benchmarks NAME...` runs some of them."""
