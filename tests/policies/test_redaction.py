import pytest
from hypothesis import given
from hypothesis import strategies as st

from axl.policies.redaction import RedactedStream, Redactor

BODY = "Zq9x" * 16
KEY = "PRIVATE KEY-----"
REDACT = Redactor(
    {
        "OPENAI_API_KEY": "Zq9x-provider",
        "PGPASSWORD": "Zq9x with spaces",
        "DEPLOY_KEY": "Zq9x first\nZq9x second",
    },
    ["Zq9x-stored"],
)
SECRETS = [
    *("Zq9x-provider", "Zq9x with spaces", "Zq9x first\r\nZq9x second", "Zq9x-stored"),
    *(f"ghp_{BODY[:36]}", f"sk-ant-api03-{BODY}", f"AIza{BODY[:35]}", f"eyJ{BODY}.eyJ{BODY}.{BODY}"),
    f"axl_{BODY[:43]}",
    "postgres://app:Zq9xZq9x@db/name",
    f"-----BEGIN RSA {KEY}\n{BODY}\n{BODY}\nZq9x==\n-----END RSA {KEY}",
    f'"-----BEGIN {KEY}\\n{BODY}\\nZq9x\\n-----END {KEY}\\n"',
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_goes_and_the_lines_around_it_stay_even_a_character_at_a_time(secret):
    text = f"before {secret} after\n"
    redacted = REDACT(text)
    assert "Zq9x" not in redacted
    assert (redacted[:7], redacted[-7:], redacted.count("\n")) == ("before ", " after\n", text.count("\n"))
    assert REDACT(redacted) == redacted
    stream = RedactedStream(REDACT)
    assert "".join(map(stream.feed, text)) + stream.flush() == redacted


@given(st.lists(st.sampled_from([*SECRETS, "word", "\n"]), max_size=6), st.integers(1, 90))
def test_how_output_is_split_makes_no_difference(pieces, size):
    text, stream = " ".join(pieces), RedactedStream(REDACT)
    fed = "".join(stream.feed(text[start : start + size]) for start in range(0, len(text), size))
    assert fed + stream.flush() == REDACT(text)


def test_ordinary_text_and_values_are_left_alone():
    env = {
        "OLLAMA_API_KEY": "ollama",
        "SSH_AUTH_SOCK": "/run/agent.sock",
        "SIGNING_KEY": "/home/me/key.pem",
        "GIT_AUTHOR_NAME": "Some Author",
        "KEYBOARD": "us-international",
    }
    text = " ".join(env.values()) + " task-list-of-things-1234567890123 sk-learn-is-a-library-for-python"
    text += f' postgres://app:${{PASSWORD}}@db if line == "-----BEGIN {KEY}": pass'
    assert Redactor(env)(text) == text


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("SSO_AUTH_REALM", "production", False),
        ("AUTH_SERVER", "https://login.example.com/auth", False),
        ("SORT_KEY", "created_at", False),
        ("AXL_PASS_ENV", "WEATHER_API_KEY", False),
        ("USE_AUTH", "Kerberos", False),
        ("TOKEN_STORAGE", "localStorage", False),
        ("PASSWORD_RESET_HOST", "shop.example.com", False),
        ("STRIPE_PUBLISHABLE_KEY", "pk_test_Zq9xZq9x", False),
        ("DB_PASSWORD_PROD", "correcthorse", True),
        ("SECRET_KEY_BASE", "correct-horse", True),
        ("GITHUB_TOKEN_2", "correcthorse", True),
        ("MAPS_KEY", "Zq9xZq9xZq9x", True),
        ("PROXY_AUTH", "admin:correcthorse", True),
    ],
)
def test_a_word_in_a_variables_name_does_not_make_its_value_a_secret(name, value, secret):
    assert (Redactor({name: value})(value) != value) == secret


@pytest.mark.parametrize(
    "code",
    [
        '"redis://app:"+password+"@cache"',
        "'redis://app:'+db_password+'@cache'",
        '"amqp://app:#{config.password}@queue"',
        "https://api.example.com:8443?email=a@example.com",
        "postgres://user:password@localhost/db",
        '["http://localhost:8080","me@example.com"]',
    ],
)
def test_code_that_builds_an_address_is_not_a_password(code):
    assert REDACT(code) == code
