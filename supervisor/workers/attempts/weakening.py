"""Whether a change may let a check pass by asking less: it alters tests that were there, or how they run.

It reads text, and runs nothing. In doubt it says yes, which puts an attempt behind any that passes with the
tests as they were, and leaves it to a judge to accept.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from os.path import normpath
from pathlib import PurePath

from ....agents.tools.files.splice import shared_start
from ....protocol.receipts import is_test

_RUNNER_FILE = re.compile(
    r"\.?pytest\.(?:ini|toml)|(?:jest|vitest|playwright)\.config\.\w+|\.mocharc\b.*|\.rspec|phpunit\.xml.*"
    r"|(?:pytest|unittest|sitecustomize)\.py"
)
_PROJECT_FILE = re.compile(r"pyproject\.toml|setup\.cfg|tox\.ini|package\.json|Cargo\.toml|Makefile")
_RUNNER_SETTING = re.compile(
    r"addopts|testpaths|python_(?:files|classes|functions)|norecursedirs|--deselect|--ignore"
    r'|"test[\w:]*"\s*:|^\s*(?:auto|doc)?tests?\s*[=:]|^\s*commands\s*=|^\t.*test'
)
_SCRIPT = re.compile(
    r"(?:^|[;&|(\n])\s*(?:(?:\S*/)?(?:\w*sh|python[\d.]*|node|ruby|perl)\s+(?:-\w+\s+)*)?([\w./-]+)"
)
_RUST_TESTS = "#[cfg(test)]"
# These reach tests other than the one that they stand in.
_SILENCING = re.compile(
    r"collect_ignore|pytest_(?:collection|ignore_collect|runtest|pyfunc|sessionfinish)|autouse|\bload_tests\b"
    r"|\.only\b|\bf(?:it|describe)\(|\bTestMain\b|\b(?:os\._exit|os\.Exit|process\.exit)\b|^sys\.(?:exit|modules)",
    re.MULTILINE,
)
_SKIPPING = re.compile(
    r"(?i)\b(?:\w*skip\w*|xfail|expectedFailure)\b|@(?:Disabled|Ignore)\b|#\[(?:ignore|should_panic)"
)
_IMPORT = re.compile(r"\s*(?:import|from|use|using)\s")
_DECORATOR = re.compile(r"\s*@\w.*\($")
_HARMLESS = re.compile(r"\s*(?:$|#|//|@\w|[)}\]]+[;,:)]*\s*$|(?:self\.)?(?:assert|expect\())")
_DECLARATION = re.compile(
    r"\s*(?:(?:(?:async|pub|public|export|void)\s+)*(?:def|class|fn|func|function|void)\s+(\w+)"
    r"|(?:it|test|describe)\b[\w.]*[( ])"
)
_CONSTANT = re.compile(r"(\w+)\s*(?::[^=]+)?=[^=]")
_ROW = re.compile(r"""\s+(?:[("'{\[\d].*,|[\w.]+(?:\(.*\))?,)$""")
"""One more entry of a table of cases, or of a list of imports."""
_COMPARED_LINES = 3000


def bears_on_tests(path: str, check: str) -> bool:
    """Whether `weakens` needs to see this file."""
    name = PurePath(path).name
    known = _RUNNER_FILE.fullmatch(name) or _PROJECT_FILE.fullmatch(name) or name.endswith(".rs")
    return bool(known) or is_test(path) or path in _scripts(check)


def weakens(path: str, old: str | None, new: str | None, check: str) -> bool:
    """Judge one changed file. None: it was not there, or no longer is. `check` may be empty."""
    name = PurePath(path).name
    if _RUNNER_FILE.fullmatch(name) or (old is not None and path in _scripts(check) and not is_test(path)):
        return True
    if is_test(path):
        if old is None:
            return bool(
                _SILENCING.search(new or "") or (name == "conftest.py" and _SKIPPING.search(new or ""))
            )
        return new is None or not _only_adds_tests(old, new)
    if _PROJECT_FILE.fullmatch(name):
        before, after = ({line.rstrip(" ,") for line in (text or "").splitlines()} for text in (old, new))
        return any(map(_RUNNER_SETTING.search, before ^ after))
    if name.endswith(".rs") and old and _RUST_TESTS in old:
        return not _only_adds_tests(old.partition(_RUST_TESTS)[2], (new or "").partition(_RUST_TESTS)[2])
    return False


def _scripts(check: str) -> set[str]:
    """Name what a command runs as a program, as `scripts/check` in `sh scripts/check`."""
    return set(map(normpath, _SCRIPT.findall(check)))


def _only_adds_tests(old: str, new: str) -> bool:
    before, after = ([line.rstrip() for line in text.splitlines() if line.strip()] for text in (old, new))
    known = _words(old)
    return all(
        _widens_imports(gone, come) if gone else _are_new_tests(come, known)
        for gone, come in _differences(before, after)
    )


def _differences(before: list[str], after: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the lines that went and those that came, for each place that differs."""
    start = shared_start(before, after)
    end = shared_start(before[start:][::-1], after[start:][::-1])
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    # Finding the least difference takes quadratic time.
    if len(before) > _COMPARED_LINES:
        yield before, after
        return
    for kind, first, last, new_first, new_last in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            yield before[first:last], after[new_first:new_last]


def _widens_imports(gone: Sequence[str], come: Sequence[str]) -> bool:
    return all(map(_IMPORT.match, (*gone, *come))) and _words(" ".join(gone)) <= _words(" ".join(come))


def _are_new_tests(lines: Sequence[str], known: set[str]) -> bool:
    """Whether added lines only declare new things, whose names take the place of none that is `known`."""
    if _SILENCING.search("\n".join(lines)):
        return False
    declared_at: int | None = None
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if declared_at is not None and indent > declared_at:
            continue
        if found := _DECLARATION.match(line) or _CONSTANT.match(line):
            declared_at = indent
            if found[1] in known or found[1] in ("pytestmark", "__test__"):
                return False
        elif _DECORATOR.match(line) and not _SKIPPING.search(line):
            declared_at = indent
        elif _IMPORT.match(line):
            if known.intersection(re.findall(r"\w+", line)[-1:]):
                return False
        elif _SKIPPING.search(line) or not (_HARMLESS.match(line) or _ROW.match(line)):
            return False
    return True


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
