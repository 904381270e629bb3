"""Mixed events through five interfaces at once, while things break. docs/endurance.md says what it checks."""
