"""For those who write policies: starting one, testing it, and replaying the log through it."""
