import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanlab.model import UsageError
from spanlab.redaction import Redactor, scanning

RANDOM = "Zx9Kq2Lm8Nv4Bt7Rw1Yc5Hd3Fg6Js0Pa"
KEY = "sk-proj-" + RANDOM
PEM = "-----BEGIN RSA PRIVATE KEY-----\n" + f"{RANDOM * 2}\n" * 3 + "-----END RSA PRIVATE KEY-----"
redactor = Redactor()

SECRETS = [
    (KEY, "[REDACTED:api-key]"),
    ("sk-ant-api03-" + RANDOM + "_-x", "[REDACTED:api-key]"),
    ("sk-or-v1-" + "0a1b" * 16, "[REDACTED:api-key]"),
    ("sk-" + RANDOM, "[REDACTED:api-key]"),
    ("gsk_" + RANDOM, "[REDACTED:api-key]"),
    ("hf_" + RANDOM, "[REDACTED:api-key]"),
    ("sk_live_" + RANDOM, "[REDACTED:api-key]"),
    ("AIza" + RANDOM + "abc", "[REDACTED:api-key]"),
    ("AKIA" + "IOSFODNN7EXAMPLE", "[REDACTED:aws-key]"),
    ("ghp_" + RANDOM + "abcd", "[REDACTED:token]"),
    ("xoxb-" + "1234567890-" + RANDOM, "[REDACTED:token]"),
    ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + RANDOM, "[REDACTED:jwt]"),
    (PEM, "[REDACTED:private-key]"),
    ("Bearer " + RANDOM, "Bearer [REDACTED:bearer-token]"),
    ("Authorization: Basic dXNlcjpwYXNz", "Authorization: Basic [REDACTED:authorization]"),
    ("x-api-key: " + RANDOM, "x-api-key: [REDACTED:api-key]"),
    ("postgres://app:p@ss@db/shop", "postgres://app:[REDACTED:password]@db/shop"),
    ("https://h/x?api_key=abc&page=2", "https://h/x?api_key=[REDACTED:api-key]&page=2"),
    ("API_KEY    = 'abc'", "API_KEY    = '[REDACTED:api-key]'"),
    ("password:\t'abc'", "password:\t'[REDACTED:password]'"),
    ("api_key: str = 'abc'", "api_key: str = '[REDACTED:api-key]'"),
    ('os.environ["API_KEY"] = "abc"', 'os.environ["API_KEY"] = "[REDACTED:api-key]"'),
    ("Authorization:  Basic dXNlcjpwYXNz", "Authorization:  Basic [REDACTED:authorization]"),
    ("deploy --api-key 0a1b2c3d --force", "deploy --api-key [REDACTED:api-key] --force"),
    ('login --password "hunter22"', 'login --password "[REDACTED:password]"'),
    ("curl -s -u bob:swordfish https://h", "curl -s -u bob:[REDACTED:password] https://h"),
    (f"https://h/b?sv=2024&sig={RANDOM}%2B%3D&sp=r", "https://h/b?sv=2024&sig=[REDACTED:signature]&sp=r"),
    ("https://h/b?a=1&amp;X-Amz-Signature=" + "0a1b" * 16, "https://h/b?a=1&amp;X-Amz-Signature=[REDACTED:signature]"),
    (f"https://h/v1?key={RANDOM}&q=a", "https://h/v1?key=[REDACTED:api-key]&q=a"),
    ("<a><password>two words</password></a>", "<a><password>[REDACTED:password]</password></a>"),
    ('<w:Password Type="t">abc</w:Password>', '<w:Password Type="t">[REDACTED:password]</w:Password>'),
    ("<ApiKey><![CDATA[a<b]]></ApiKey>", "<ApiKey>[REDACTED:api-key]</ApiKey>"),
    ("<SessionToken>abc</SessionToken>", "<SessionToken>[REDACTED:token]</SessionToken>"),
    ("api_key_2=abc", "api_key_2=[REDACTED:api-key]"),
    ("{'password1': 'abc'}", "{'password1': '[REDACTED:password]'}"),
    ("ACCESS_TOKEN_7=abc", "ACCESS_TOKEN_7=[REDACTED:token]"),
    ("API_KEY_PROD=" + RANDOM, "API_KEY_PROD=[REDACTED:api-key]"),
    ("DB_PASSWORD=swordfish", "DB_PASSWORD=[REDACTED:password]"),
    ("{'password': 'two words', 'user': 'a'}", "{'password': '[REDACTED:password]', 'user': 'a'}"),
    ("Login(client_secret='abc')", "Login(client_secret='[REDACTED:secret]')"),
    ('{"a": 1, "accessToken": "abc", "cut', '{"a": 1, "accessToken": "[REDACTED:token]", "cut'),
    ("password: 'Bearer " + RANDOM + " more'", "password: '[REDACTED:password]'"),
]


@pytest.mark.parametrize(("secret", "shown"), SECRETS)
def test_a_secret_is_replaced_in_text_and_under_any_depth_of_json(secret, shown):
    text, expected = f"before\n{secret}\nafter é", f"before\n{shown}\nafter é"
    assert redactor.text(text) == expected
    assert redactor.text(expected) is expected
    twice = json.dumps({"content": json.dumps([text])})
    assert json.loads(json.loads(redactor.text(twice))["content"]) == [expected]


def test_a_private_key_that_was_cut_is_replaced():
    assert redactor.text("key " + PEM[:110]) == "key [REDACTED:private-key]"


@pytest.mark.parametrize(
    "text",
    [
        "task-management-for-large-teams-2024 and risk-assessment-framework-overview",
        "sk-learn-compatible-estimators-guide",
        "The bearer of bad news; a Bearer authentication scheme.",
        "Enter your password: then press return. The secret: patience.",
        "client = OpenAI(api_key=api_key)",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "def login(password: str, token: Optional[str] = None): ...",
        "def send(cookies: httpx2.Cookies, credential: AzureTokenCredential | None): ...",
        "Pass --token to log in, or --password <value>, --api-key $KEY1 or --token --force.",
        "curl -u bob:$PASSWORD https://h | docker run -u 1000:1000 image",
        '{"secret": {"$ref": "#/defs/S1"}, "authorization": {"id": "ch_12345"}, "token": {"text": "abc123"}}',
        "export OPENAI_API_KEY=$MY_KEY",
        "https://h/x?key=quarterlyreport2024-final-version&sig=short&signature=best-regards-from-the-team",
        f"https://h/x?key={RANDOM}.png and sig=inspect.signature(function)",
        "Run login <password> now. <password>${env.PASSWORD}</password> <token>word</token> <key>a1b2c3d4</key>",
        '{"key_2": "a1b2c3d4", "auth0": "t1.example.com", "password_test": "passed", "api_key_id": "k-123456"}',
        "max_tokens=100 input_tokens: 12345 key: value",
        "https://example.com:8080/a@b and mail a@b.c",
        "A file that starts with -----BEGIN PRIVATE KEY----- is secret.",
        '{"max_tokens": 5, "key": "user-123456", "next_page_token": "Cg9hYmM1234", "has_password": true}',
        '{"properties": {"password": {"type": "string"}}, "required": ["password", "email"]}',
        '{"logprobs": [{"token": "abc123def", "logprob": -0.1}], "cookie": "chocolate chip", "token": "bitcoin"}',
        '{ "price" : 1.10, "password": null, "big": 123456789012345678901234567890 }',
    ],
)
def test_ordinary_text_is_untouched(text):
    assert redactor.text(text) is text


def test_values_under_secret_names_are_replaced_at_any_depth():
    assert redactor.value(
        {
            "http.request.header.authorization": ["Custom abc"],
            "user": {"name": "a", "Password": 123456, "apiKey": "x", "token": "t0k3n-value"},
            "headers": [["X-Api-Key", RANDOM], {"name": "Authorization", "value": "plain"}],
            "blob": KEY.encode(),
            KEY: 1,
            KEY + "b": 2,
        }
    ) == {
        "http.request.header.authorization": ["[REDACTED:authorization]"],
        "user": {
            "name": "a",
            "Password": "[REDACTED:password]",
            "apiKey": "[REDACTED:api-key]",
            "token": "[REDACTED:token]",
        },
        "headers": [
            ["X-Api-Key", "[REDACTED:api-key]"],
            {"name": "Authorization", "value": "[REDACTED:authorization]"},
        ],
        "blob": b"[REDACTED:api-key]",
        "[REDACTED:api-key]": 1,
        "[REDACTED:api-key] (5)": 2,
    }


def test_secrets_in_an_object_under_a_secret_name_or_after_an_option_are_replaced():
    given = {
        "api_keys": {"search": "0a1b2c3d", "rotated": "never"},
        "credentials": {"user": "bob", "pass": "hunter22"},
        "command": ["deploy", "--token", "0a1b2c3d", "--password", "--force"],
    }
    assert json.loads(redactor.text(json.dumps(given))) == {
        "api_keys": {"search": "[REDACTED:api-key]", "rotated": "never"},
        "credentials": {"user": "bob", "pass": "[REDACTED:credential]"},
        "command": ["deploy", "--token", "[REDACTED:token]", "--password", "--force"],
    }


def test_fields_with_suffixed_names_are_replaced():
    given = {"api_key_2": "abc", "apiKeyBackup": RANDOM, "token_1": "word", "token_count": 3}
    assert redactor.value(given) == given | dict.fromkeys(["api_key_2", "apiKeyBackup"], "[REDACTED:api-key]")


def test_the_literals_fit_the_vectorised_search():
    assert len(scanning._LITERALS) <= 64


def test_a_repeated_json_key_does_not_hide_a_secret():
    assert redactor.text(f'{{"a": "{KEY}", "a": "x"}}') == '{"a": "[REDACTED:api-key]", "a": "x"}'


def test_users_patterns_keep_json_valid_and_spare_token_counts():
    own = Redactor([r"\d{16}", re.compile("[A-Z]{5,}"), "^x*"])
    text = '{"card":4111111111111111,"note":"a\\n4111111111111111 HELLO","max_tokens":1111111111111111}'
    once = own.text(text)
    assert json.loads(once) == {
        "card": "[REDACTED:custom]",
        "note": "a\n[REDACTED:custom] [REDACTED:custom]",
        "max_tokens": 1111111111111111,
    }
    assert own.text(once) is once


def test_a_bad_pattern_is_named():
    with pytest.raises(UsageError, match=r"redact holds '\(', which is not a regular expression"):
        Redactor(["("])


def test_lone_surrogates_are_replaced():
    assert redactor.value({"a\ud800": ["b\udfff"]}) == {"a\ufffd": ["b\ufffd"]}


def test_nesting_past_the_limit_cannot_hide_a_secret():
    value = KEY
    for _ in range(5000):
        value = [value]
    assert json.dumps(redactor.value(value)).strip("[]") == '"[REDACTED:too-deep]"'
    assert KEY not in redactor.text("[" * 5000 + f'"{KEY}"' + "]" * 5000)


PIECES = [KEY, PEM, "password", "token", "Bearer ", RANDOM, "=", ": ", '"', "'", "\\", "\n", " ", "{", "}", "://", "@"]
texts = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
documents = st.recursive(
    texts | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=6
)


@given(texts, texts)
def test_a_key_never_survives_and_a_second_pass_changes_nothing(before, after):
    once = redactor.text(f"{before} {KEY} {after}")
    assert f" {KEY} " not in once
    assert redactor.text(once) == once


@given(documents)
def test_json_in_text_is_redacted_as_its_value_would_be(document):
    assert json.loads(redactor.text(json.dumps([document]))) == redactor.value([document])
