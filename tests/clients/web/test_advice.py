"""The page rewords the daemon's advice by patterns, which a change of that advice would silently outdate."""

import ast
import re

from axl.clients.web.advice import _ON_A_PAGE
from support.surface.pins import ROOT

PACKAGES = ("protocol", "policies", "agents", "supervisor", "sdk", "clients")


def texts(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_every_pattern_fits_a_sentence_that_axl_says():
    paths = (path for name in PACKAGES for path in (ROOT / name).rglob("*.py") if path.name != "advice.py")
    sources = (source for path in paths if re.search("--[a-z]|`axl ", source := path.read_text()))
    said = "\n".join(text for source in sources for text in texts(source))
    assert [pattern for pattern, _ in _ON_A_PAGE if not re.search(pattern, said)] == []
