"""Tables of names. Standard library only, as the relay's recovery imports this."""


def by_word(**listed: str) -> dict[str, str]:
    """Turns `meaning="word word"` round."""
    return {word: meaning for meaning, words in listed.items() for word in words.split()}
