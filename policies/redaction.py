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
    }
)
_LONGEST_HELD = 16_384

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API|ACCESS|PRIVATE)?(?:KEY|TOKEN|SECRET|PASS|PASSPHRASE|CREDENTIALS?|AUTH|PAT)(?:_|$)|PASSW(?:OR)?D",
    re.IGNORECASE,
)
_NAMES_NO_SECRET = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|URL|URI|NAME|TYPE|MODE|METHOD|PROVIDER|HEADER|LIMIT)$|^GIT_CONFIG_KEY_",
    re.IGNORECASE,
)
_PATH = re.compile(r"~?(?:/[\w.@-]+)*/[a-z0-9_.@-]+/?")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)(?![$<{%\[*])[^\s/@]{8,200}(?=@)")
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
        text = _URL_PASSWORD.sub(r"\1[REDACTED:password]", TOKEN.sub("[REDACTED:token]", text))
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
    return (
        bool(_SECRET_NAME.search(name)) and not _NAMES_NO_SECRET.search(name) and not _PATH.fullmatch(value)
    )


def _blank_key(found: re.Match[str]) -> str:
    return found[1] + re.sub(r"\S[^\r\n]*", "[REDACTED:private-key]", found[2])
