"""An event as policies see it: with `event.tool` and `event.text`, and without credentials."""
