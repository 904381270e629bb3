"""Mixed events through five interfaces at once, while things break. docs/performance.md says what it checks."""
