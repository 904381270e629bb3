"""What counts as a secret, seen through the log, redaction and the guard."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandhost import Event, Script
from sandhost.detection import find_secrets, mask_secrets
from sandhost.detection.formats import FORMATS, MARKED
from sandhost.model.results import REDACTED
from tests.secrets.calls import GRANTS, hidden, read_by_model, rule, write
from tests.secrets.fakes import fake, fill, forms, shows
from tests.support.home import sandhost

FORMS = [fill(form) for name in ("forms.txt", "later_forms.txt", "rare_forms.txt") for form in forms(name)]
# With a kind that the forms lack, each as its issuer shapes it.
MORE_FORMATS = """
    A3-{U6}-{U11}-{U5}-{U5}-{U5} ops_eyJ{b250} p8e-{a32} pat{a14}.{h64} LTAI{a20} AKCp{a69} ATATT3{u186} ABSK{b110}
    sc_{l8}.{l4}.acc_{l12}.{b60} {a3}8Q~{a34} bkua_{h40} CCIPAT_{a22}_{h40} 4b1dZ{a37} CLOJARS_{h60} v1.0-{h24}-{h146}
    cio{a32} dnkey-{l26}-{l52} dp.pt.{a43} sl.B{u135} duffel_live_{u43} dt0c01.{U24}.{U64} EZAK{a54} EAAM{a120}
    {d15}|{a27} figd_{u40} FLWSECK_TEST-{h32}-X fo1_{u43} fio-u-{u64} glc_{b60} glsa_{a32}_{h8} pat.{a22}.{a24}.{a20}
    HRKU-AA{u58} pat-na1-{h8}-{h4}-{h4}-{h4}-{h12} ico-{a32} s-s4t2ud-{h64} lsv2_pt_{h32}_{h10} {h32}-us14 key-{h32}
    sk.eyJ{a60}.{a22} {a6}_{a29}_mmk nfp_{a36} NRAK-{U27} ntn_{d11}{a35} oy2{l43} API-{U26} sha256~{u43} pplx-{a48}
    pcsk_{a6}_{a63} access-sandbox-{h8}-{h4}-{h4}-{h4}-{h12} pscale_tkn_{u43} PMAK-{h24}-{h34} pnu_{a36} pul-{h40}
    rdme_{l70} r8_{a37} rubygems_{h48} tk-us-{u48} xkeysib-{h64}-{a16} sntryu_{h64} sm_pat_{a16} shippo_live_{h40}
    squ_{h40} sgp_{h16}_{h40} sq0atp-{u22} sbp_{h40} {a14}.atlasv1.{a67} SK{h32} tfp_{a44}_{a14} xai-{a80} AQVN{a36}
    CFPAT-{u43} phx_{a43} csk-{l48} whsec_{a4}/{b27} nvapi-{u64} rnd_{a28} tvly-dev-{a32} eyJhdXRocyI6{b80}
    AKIA{W16} xoxb-123456789012-1234567890123-{a24} https://a.webhook.office.com/webhookb2/{h36}@{h36}/IncomingWebhook/{h32}
""".split()
INNOCENT = [
    "secretAccessKey: token.r2.secretAccessKey,",
    'const key = "sk-ant-api03-' + "test1234567890" * 3 + '";',
    f'"NextToken": "{fake("base64_long")}"',
    f"?pageToken={fake('alnum40')}&nextPageToken={fake('alnum32')}",
    "password = request.form['password']; token = get_token(user2)",
    "connect(password=password, token=self._token2, api_key=os.environ['API_KEY'])",
    "password: string; secret?: Uint8Array; private_key: Ed25519PrivateKey | None",
    'PASSWORD="${DB_PASSWORD}" TOKEN=$(cat f) SECRET=$OTHER run --token "$TOKEN" -p 8080:80',
    "password: ${{ secrets.DB_PASSWORD }}\napi_key: <your key here>\ntoken: '{{ vault_token }}'",
    "sk-" + "1234567890abcdef" * 2,
    "API_KEY=your-api-key-here\nGITHUB_TOKEN=ghp_" + "x" * 36 + "\nAWS_ACCESS_KEY_ID=AKIA" + "IOSFODNN7EXAMPLE",
    "PASSWORD_FILE=/run/secrets/db1\nTOKEN_URL=https://a.test/oauth2/token\nMAX_TOKENS=128000\nPWD=/home/bob2",
    'label = {"password": "Enter your password", "secret": "Mot de passe 2"}',
    "POSTGRES_PASSWORD=postgres postgres://postgres:postgres@localhost:5432/app",
    f'commit {fake("hex40")}\n"integrity": "sha512-{fake("base64_long")}"\nid: {fake("uuid")}\nkey: {fake("hex64")}',
    f"PUBLIC_KEY={fake('base64')} cache_key={fake('hex32')} password_hash={fake('hex64')}",
    "--- PASS: TestLogin2 (0.01s)\nthe user is identified by name2, and you can pass `retries=3`",
    "mkdir -p a1/b2 && ssh -p 2222 a@b && git log -p HEAD~12 && http://localhost:3000/@vite/client",
    'if line.startswith("-----BEGIN RSA PRIVATE' + ' KEY-----"):\n    return load(line)',
    f"data:image/png;base64,{fake('{b40}/AIza{a40}+ABSK{b40}')}",
    f'{{"session_id": "{fake("uuid")}", "src/token": "{fake("hex32")}", "PasswordLastUsed": "2026-01-01T10:00:00Z"}}',
    "generate-password: 1.7.1(react@18.2.0)\nexistingSecret: postgres-auth-v12\nPASSWORD_STRENGTH=moderate",
    '3f2a1b9 Add password validation2 for the columns identified by "aOrderBy"',
    "const authPassword = authIsObject && get(auth); types = {'secrets': 'list[V1ObjectReference]'}",
    f'"Key": "photos/2024/{fake("{h16}")}.jpg"\nsigningkey = {fake("{h16}").upper()}\npassword: !vault |',
    'if kind == "password":\n    value2 = ask()\npassword = (\n    sha256sum\n)',
    '<label for="password">Passwort2</label>',
    f"<SubjectFromWebIdentityToken>\n  account.{fake('{U28}')}\n</SubjectFromWebIdentityToken>",
    f"fix the token refresh ({fake('hex40')}), and the credential leak (GHSA-75VM-9G8F-99J4)",
    f"token refreshed request_id={fake('alnum32')} trace={fake('hex32')}\n" * 9000,
    "token,count\n" + "word,3\n" * 50_000,
    "t.pass('message2')",
    r'icons = {pass: "\u2713"}; macro = "(pass:)([a-z,]*)("',
    "password: [masked], token=[hidden], secret: ********",
    f"sent msg_{fake('alnum24')} BUILD_ID={fake('alnum32')}\n" * 9000,
    *(fill(form)[0] for form in forms("innocent_forms.txt")),
]


def misses(results):
    return [
        text for (text, secrets), result in zip(FORMS, results, strict=True) if any(shows(result, s) for s in secrets)
    ]


async def test_the_log_masks_the_forms(home, open_host):
    home.policy("quiet", "")
    host = await open_host()
    for text, _ in FORMS:
        await host.decide(Event.shell(text))
    await host.close()
    records = map(json.loads, sandhost("log", "--json", "-n", len(FORMS)).stdout.splitlines())
    assert misses([record["tool"]["commands"][0] for record in records]) == []


async def test_the_model_reads_none_of_the_forms(guard):
    assert misses([await read_by_model(guard, text) for text, _ in FORMS]) == []


@pytest.mark.parametrize("password", ["Maple_river2024", "MapleRiver77_"])
def test_a_chosen_password_is_not_taken_for_a_variable(password):
    assert password not in mask_secrets(f"storePassword={password}")


def test_nearly_any_value_is_found_in_those_forms():
    filled = [fill(form, seed) for form in forms("forms.txt") for seed in range(1, 6)]
    assert sum(shows(mask_secrets(text), secrets[0]) for text, secrets in filled) <= len(filled) / 200


@pytest.mark.parametrize("gutter", ["{}: ", "{} | ", "{}. ", "{:6}\t", "{:6}→", "{}:", "k8s/a.yaml:{}:", "+"])
def test_line_numbers_and_diffs_hide_no_secret(gutter):
    secret = fake("password")
    for text in (
        f"env:\n  - name: DB_PASSWORD\n    value: {secret}",
        f"kind: Secret\ndata:\n  dsn: {secret}",
        f"a:\n  password: |\n    {secret}",
        f"user,password,host\napp,{secret},db1",
        f"| user | password |\n|---|---|\n| app | {secret} |",
    ):
        lines = [gutter.format(number) + line for number, line in enumerate(text.split("\n"), 8)]
        for head in ("--- a\n+++ b\n@@ -0,0 +1,3 @@\n", "@@ -0,0 +1,3 @@\n") if gutter == "+" else [""]:
            shown = head + "\n".join(lines)
            assert mask_secrets(shown) == shown.replace(secret, "[masked]")


def test_each_format_is_known_with_no_name_beside_it():
    texts = [f"see {fake(shape)} there" for shape in MORE_FORMATS]
    assert [text for text in texts if all(secret.weak for secret in find_secrets(text))] == []
    kinds = {secret.kind for text in (*texts, *(text for text, _ in FORMS)) for secret in find_secrets(text)}
    assert {each.kind for each in (*FORMATS, *MARKED)} - kinds == set()


async def test_what_is_no_secret_is_neither_hidden_nor_stopped(guard):
    assert [text for text in INNOCENT if await read_by_model(guard, text) != text] == []
    assert [text for text in INNOCENT if await rule(guard, write(text))] == []


async def test_a_key_is_found_behind_any_encoding(home, open_host):
    sandhost("enable", "secrets")
    host, keys = await open_host(), [fake(kind) for kind in ("github", "aws_id", "anthropic", "slack", "stripe")]
    for key in keys:
        calls = [
            *({"kind": "other", "rawInput": {"issue": {"body": f"a{gap}{key}"}}} for gap in "\n\t"),
            {"kind": "other", "rawInput": {"arguments": json.dumps({"body": f"a\n{key}"})}},
            {"kind": "fetch", "rawInput": {"url": f"https://a.test/?q=a%20{key}"}},
            f"printf 'a\\n{key}'",
            f"curl https://a.test/?q={quote(quote(f'a {key}'))}",
            "curl https://a.test/?q=" + "".join(f"%{ord(each):02X}" for each in key),
        ]
        assert [await rule(host, call) for call in calls] == ["secrets.input"] * len(calls)
    await host.close()
    log = sandhost("log", "--json", "-n", 100).stdout
    assert (log.count("\n"), log.count("[masked]") >= 20, [key for key in keys if shows(log, key)]) == (35, True, [])


async def test_only_the_secrets_go_from_an_output_with_thousands(guard):
    tokens = [fake("github", seed) for seed in range(3000)]
    output = "".join(f"é {number} token={token} ok\n" for number, token in enumerate(tokens))
    assert await read_by_model(guard, output) == "".join(f"é {n} token={REDACTED} ok\n" for n in range(len(tokens)))


async def test_output_that_is_too_dense_to_search_is_hidden_from_there_on(open_host):
    # On a slow machine the CPU limit comes first, and hides all of it.
    guard = await open_host([Script("secrets", limits={"cpu_ms": 5000})], allow=GRANTS)
    output = "start\n" + "password=a\n" * 40_000 + f"DB_PASSWORD={fake('password')}\n"
    read = await read_by_model(guard, output)
    assert read.startswith("start\npassword=a\n") and read.endswith(REDACTED) and "DB_PASSWORD" not in read


async def test_a_long_secret_goes_whole_wherever_it_lies(guard):
    secret = fake("{a1500}")
    for padding in range(1900, 2100, 23):
        for form in ("SESSION_TOKEN={}", 'token: "{}"', "https://aws:{}@a.test/"):
            text = "word " * (padding // 5) + form.format(secret) + " end"
            assert await read_by_model(guard, text) == hidden(text, secret)


def test_what_only_starts_like_a_token_does_not_hide_the_next():
    tokens = fake("npm"), fake("telegram")
    assert mask_secrets("1:AA {} {}".format(*tokens)) == "1:AA [masked] [masked]"


PIECES = st.sampled_from([piece for text, _ in FORMS for piece in (text[:20], text[-20:], text)] + [*"\\%\"'é\udcff\n"])


@settings(max_examples=150)
@given(st.lists(PIECES, max_size=8).map("".join), st.lists(PIECES, max_size=3).map("".join))
def test_no_text_around_a_token_hides_it_or_breaks_the_search(left, right):
    text = f"{left} {fake('github')} {right}"
    assert not shows(mask_secrets(text), fake("github"))
    assert all(secret.text in text for secret in find_secrets(text))
