"""Mixed events through five interfaces and both databases, while things break. See docs/endurance.md."""
