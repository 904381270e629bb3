"""No text around a token keeps it from being masked or redacted, and the detector's functions agree."""

from sandhost.detection import find_secrets, has_secrets, mask_secrets
from sandhost.library.secrets import FUNCTIONS
from sandhost.views.output import Output
from tests.fuzz.texts import mutator, text_of
from tests.secrets.fakes import fake, shows
from tests.secrets.test_detector import FORMS

SEEDS = [text.encode() for text, _ in FORMS]
TOKENS = [fake(kind, "planted") for kind in ("github", "gitlab", "anthropic", "stripe", "npm")]
mutate = mutator(SEEDS)


def check(data):
    text = text_of(data)
    found = find_secrets(text)
    assert all(secret.text and secret.text in text for secret in found)
    assert has_secrets(text) == bool(found)
    assert found or mask_secrets(text) == text

    token, at = TOKENS[len(data) % len(TOKENS)], sum(data[-4:]) % (len(text) + 1)
    if not shows(text, token):
        text = f"{text[:at]} {token} {text[at:]}"
        assert not shows(mask_secrets(text), token)
        redacted = Output({"rawOutput": text}).redacted(FUNCTIONS["to_redact"](text)["texts"])
        assert not shows(redacted["rawOutput"], token)
