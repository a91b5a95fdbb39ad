"""Takes secrets out of text before a model, a log or a pane sees it."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from ..protocol.token_shapes import TOKEN

MARK = re.compile(r"\[REDACTED:[\w-]+\]")

# Shorter values are placeholders such as "ollama", and would blank out ordinary words.
SHORTEST_SECRET = 8
# What everybody's development set-up uses. They hide nothing, and are ordinary words in code and paths.
_STOCK_VALUES = frozenset(
    {
        *("password", "postgres", "postgresql", "rabbitmq", "minioadmin", "changeme", "localhost"),
        *("development", "disabled", "required", "anything", "placeholder", "not-needed", "lm-studio"),
        *(
            "production",
            "username",
            "database",
            "undefined",
            "your_password",
            "yourpassword",
            "your-password",
        ),
    }
)
_LONGEST_HELD = 16_384

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API|ACCESS|PRIVATE)?(?:KEY|TOKEN|SECRET|PASS|PASSPHRASE|CREDENTIALS?|AUTH|PAT)(?:_|$)|PASSW(?:OR)?D",
    re.IGNORECASE,
)
# These say "secret" whatever the value. With the others, such as AUTH or KEY, the value must look like one.
_SURE_NAME = re.compile(
    r"PASSW(?:OR)?D|PASSPHRASE|SECRET|(?:API|ACCESS|PRIVATE|MASTER|SIGNING|ENCRYPTION)_?(?:KEY|TOKEN)"
    r"|(?:TOKEN|PASS|PAT|CREDENTIALS?)(?:_\d+)?$",
    re.IGNORECASE,
)
_NAMES_NO_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|URL|URI|NAME|TYPE|MODE|METHOD|PROVIDER|HEADER|LIMIT|REALM|DOMAIN|HOST|ENDPOINT"
    r"|USER|USERNAME|EMAIL|REGION|ISSUER|AUDIENCE|SCOPES?|ALGORITHM|BACKEND|MANAGER|STORE|PREFIX|POLICY|FIELD"
    r"|TTL|EXPIRY|TIMEOUT|LENGTH|ENABLED)$|^GIT_CONFIG_KEY_|(?:PUBLIC|PUBLISHABLE)_KEY$|PASS_ENV$",
    re.IGNORECASE,
)
_PATH = re.compile(r"~?(?:/[\w.@-]+)*/[a-z0-9_.@-]+/?")
# A word or two, a host or a site, as settings hold them.
_PLAIN_VALUE = re.compile(
    r"(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,14})(?:[-_ ]?[A-Z][a-z]{1,14}|[-_ ](?:[a-z]{1,14}|[A-Z]{1,14}))?\d?"
    r"|(?:https?://)?(?:[a-z][a-z0-9-]{0,20}\.)+[a-z]{2,10}(?::\d+)?(?:/[a-z]{0,14})*"
)
# Not a port, nor code that builds the address: a quote, a variable or a placeholder.
_URL_PASSWORD = re.compile(
    r"""(://[^\s/:@"'`]{0,200}:)(?![$<{%\[*]|#\{|\\\(|\d{1,5}[?#,;])([^\s/@"`]{8,200})(?=@)"""
)
_JOINED = re.compile(r"^'|'$|\$\{|\{\w+\}")
_KEY_OPENS = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = re.compile(
    rf"({_KEY_OPENS})((?:(?:\s|\\[rn])++"
    r"(?:[A-Za-z0-9+/=]{16,}+|[\w-]+: [\w,-]+|[A-Za-z0-9+/=]++(?=\r?\n|\\n)))+)"
)
_OPEN_KEY = re.compile(rf"{_KEY_OPENS}(?:(?!-----END)[\w\s+/=\\:,-])*+\Z")
_OPENING_KEY = re.compile(r"-----BEGIN [A-Z -]{0,60}\Z")


def could_be_secret(value: str) -> bool:
    return len(value) >= SHORTEST_SECRET and value.lower() not in _STOCK_VALUES


class Redactor:
    def __init__(
        self, env: Mapping[str, str], secrets: Iterable[str] = (), used: set[str] | None = None
    ) -> None:
        """`used` collects each mark that has stood in for a secret."""
        self._used = used
        named = [(value, "key") for value in secrets] + [
            (value, name) for name, value in sorted(env.items()) if _looks_secret(name, value)
        ]
        # By line, so that a value of several lines is found however its line ends were changed.
        marks = {
            line.strip(): "[REDACTED:" + re.sub(r"\W", "_", name) + "]"
            for value, name in named
            for line in value.splitlines()
            if could_be_secret(line.strip())
        }
        self._marks = dict(sorted(marks.items(), key=lambda item: -len(item[0])))

    def __call__(self, text: str) -> str:
        """`text` with a mark in place of each secret, and as many lines as before."""
        given, text = text, _PRIVATE_KEY.sub(_blank_key, text)
        for value, mark in self._marks.items():
            text = text.replace(value, mark)
        text = _URL_PASSWORD.sub(_blank_password, TOKEN.sub("[REDACTED:token]", text))
        if self._used is not None and text != given:
            self._used.update(Counter(MARK.findall(text)) - Counter(MARK.findall(given)))
        return text

    def settled(self, text: str) -> int:
        """How much of `text` can be redacted now, whatever follows it."""
        floor = max(0, len(text) - _LONGEST_HELD)
        cut = max(floor, *(text.rfind(space, floor) + 1 for space in " \t\r\n"))
        if opened := _OPEN_KEY.search(text, floor) or _OPENING_KEY.search(text, floor):
            cut = min(cut, opened.start())
        while (earlier := self._outside_secrets(text, cut)) < cut and len(text) - earlier < 4 * _LONGEST_HELD:
            cut = earlier
        return cut

    def _outside_secrets(self, text: str, cut: int) -> int:
        for value in self._marks:
            start = text.find(value[0], max(0, cut - len(value) + 1), cut)
            while start >= 0:
                if value.startswith(text[start : start + len(value)]):
                    return start
                start = text.find(value[0], start + 1, cut)
        for shape in (_PRIVATE_KEY, TOKEN, _URL_PASSWORD):
            reach = _LONGEST_HELD if shape is _PRIVATE_KEY else 2048
            for found in shape.finditer(text, max(0, cut - reach)):
                if found.start() < cut <= found.end():
                    return found.start()
        return cut


class RedactedStream:
    """Redacts text that arrives in pieces, by holding back what may be the start of a secret."""

    def __init__(self, redact: Redactor) -> None:
        self._redact = redact
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        cut = self._redact.settled(text)
        self._held = text[cut:]
        return self._redact(text[:cut])

    def flush(self) -> str:
        text, self._held = self._held, ""
        return self._redact(text)


def _looks_secret(name: str, value: str) -> bool:
    if not _SECRET_NAME.search(name) or _NAMES_NO_SECRET.search(name) or _PATH.fullmatch(value):
        return False
    return bool(_SURE_NAME.search(name)) or not _PLAIN_VALUE.fullmatch(value)


def _blank_password(found: re.Match[str]) -> str:
    secret = could_be_secret(found[2]) and not _JOINED.search(found[2])
    return f"{found[1]}[REDACTED:password]" if secret else found[0]


def _blank_key(found: re.Match[str]) -> str:
    return found[1] + re.sub(r"\S[^\r\n]*", "[REDACTED:private-key]", found[2])
