"""Made-up secrets, built from a seed so that the repository holds nothing shaped like a credential."""

import base64
import json
import random
import re
import string
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
    "h": "0123456789abcdef",
    "d": string.digits,
    "l": string.ascii_lowercase + string.digits,
    "w": string.ascii_letters,
    "W": string.ascii_uppercase,
    "U": string.ascii_uppercase + "234567",
    "B": "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L",
    "s": "!#%*@^",
    "j": string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)",
}
WORDS = ("maple", "tiger", "winter", "rocket", "violet", "harbor", "falcon", "pepper", "monkey", "sunset")
# `{a36}` is 36 characters of the alphabet `a`.
SHAPES = {
    "password": "{w3}{d1}{a10}",
    "symbols": "{w3}{s1}{a4}&{d1}{a3}{s1}{a2}",
    "symbols_safe": "{w3}{s1}{a4}{d1}{s1}{a4}",
    "django": "{l2}{j46}{l2}",
    "alnum24": "{a24}",
    "alnum32": "{a32}",
    "alnum40": "{a40}",
    "urlsafe": "{a1}{u41}{a1}",
    "hex32": "{h32}",
    "hex40": "{h40}",
    "hex48": "{h48}",
    "hex64": "{h64}",
    "hex128": "{h128}",
    "uuid": "{h8}-{h4}-4{h3}-a{h3}-{h12}",
    "base64": "{b43}=",
    "base64_long": "{b86}==",
    "pem_line": "{b64}",
    "shadow": "$6${a16}${a86}",
    "kubeadm": "{l6}.{l16}",
    "aws_id": "AKIA{U16}",
    "aws_temporary": "ASIA{U16}",
    "aws_secret": "{b40}",
    "github": "ghp_{a36}",
    "github_app": "ghs_{a36}",
    "github_oauth": "gho_{a36}",
    "github_pat": "github_pat_{a22}_{a59}",
    "gitlab": "glpat-{a20}",
    "anthropic": "sk-ant-api03-{u93}AA",
    "openai": "sk-proj-{u74}T3BlbkFJ{u73}{a1}",
    "slack": "xoxb-{d12}-{d13}-{a24}",
    "slack_hook": "T{U8}/B{U10}/{a24}",
    "discord_hook": "{d18}/{u67}{a1}",
    "telegram": "{d10}:AA{u32}{a1}",
    "stripe": "sk_live_{a24}",
    "stripe_hook": "whsec_{a32}",
    "google": "AIza{u34}{a1}",
    "google_oauth": "ya29.{u120}{a1}",
    "npm": "npm_{a36}",
    "pypi": "pypi-AgEIcHlwaS5vcmc{u70}{a1}",
    "huggingface": "hf_{w34}",
    "sendgrid": "SG.{u22}.{u42}{a1}",
    "digitalocean": "dop_v1_{h64}",
    "shopify": "shpat_{h32}",
    "vault": "hvs.{u94}{a1}",
    "age": "AGE-SECRET-KEY-1{B58}",
    "databricks": "dapi{h32}",
    "linear": "lin_api_{a40}",
    "groq": "gsk_{a52}",
    "docker": "dckr_pat_{u26}{a1}",
    "tailscale": "tskey-auth-{a12}-{a32}",
    "sandhost": "sandhost_{u42}{a1}",
}


def shaped(shape: str, rng: random.Random) -> str:
    return re.sub(r"\{(\w)(\d+)\}", lambda part: "".join(rng.choices(ALPHABETS[part[1]], k=int(part[2]))), shape)


def _jwt(rng: random.Random) -> str:
    parts = [{"alg": "HS256", "typ": "JWT"}, {"sub": shaped("{d8}", rng), "iat": 1770000000}]
    head, claims = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
    return f"{head}.{claims}.{shaped('{u42}{a1}', rng)}"


BUILT: dict[str, Callable[[random.Random], str]] = {
    "human": lambda rng: rng.choice([str.lower, str.title])(rng.choice(WORDS)) + str(rng.randrange(10, 2030)),
    "phrase": lambda rng: " ".join(rng.sample(WORDS, 4)),
    "basic": lambda rng: base64.b64encode(shaped("bob:{a14}", rng).encode()).decode(),
    "percent": lambda rng: quote(shaped(SHAPES["symbols"], rng), safe=""),
    "percent_base64": lambda rng: quote(shaped(SHAPES["base64"], rng), safe=""),
    "jwt": _jwt,
}


def fake(kind: str, seed: int | str = 0) -> str:
    rng = random.Random(f"{kind} {seed}")
    return BUILT[kind](rng) if kind in BUILT else shaped(SHAPES.get(kind, kind), rng)


def fill(form: str, seed: int = 0) -> tuple[str, list[str]]:
    """The text that a form stands for, and the secrets in it."""
    secrets: list[str] = []

    def plant(slot: re.Match[str]) -> str:
        secrets.append(fake(slot[1], f"{seed} {len(secrets)} {form}"))
        return secrets[-1]

    plain = form.replace("«PRIVATE»", "PRIVATE").replace("⏎", "\n").replace("⇥", "\t").replace(r"\x1b", "\x1b")
    return re.sub("«(.+?)»", plant, plain), secrets


def forms(name: str) -> list[str]:
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return [line for line in lines if not line.startswith("## ")]


def shows(text: str, secret: str) -> bool:
    """Whether any six characters running of a secret, past what its format fixes, are in the text."""
    tail = secret[len(secret) // 3 :] if len(secret) > 18 else secret
    return any(tail[at : at + 6] in text for at in range(max(1, len(tail) - 5)))
