"""The person's side of a stop: `why`, `allow` and `stats`, from a terminal or the chat."""
