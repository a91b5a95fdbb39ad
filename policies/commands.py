"""Judges each part of a shell command by the allow and deny rules.

A rule is the first words of a command, each of which may be a glob: `git status`, `npm run test*`.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise, product
from typing import TYPE_CHECKING

from .flags import has_words

if TYPE_CHECKING:
    from tree_sitter import Node

Words = tuple[str, ...]

_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "eval", "su", "watch", "trap", "ssh"})
_WRAPPERS = _SHELLS | {
    *("env", "sudo", "doas", "xargs", "exec", "command", "builtin", "time", "timeout", "nice", "ionice"),
    *("nohup", "setsid", "stdbuf", "flock", "chroot", "parallel", "busybox", "coproc", "npx", "uvx"),
}
_RUNS_FOUND = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
# Anything else, such as an assignment, a loop or arithmetic, can change what the words mean.
_PLAIN = frozenset(
    {
        *("program", "list", "pipeline", "subshell", "negated_command", "redirected_statement", "comment"),
        *("command", "command_name", "word", "number", "string", "string_content", "raw_string"),
        *("concatenation", "command_substitution", "process_substitution", "simple_expansion"),
        *("variable_name", "special_variable_name", "file_redirect", "file_descriptor"),
    }
)
_STATEMENTS = frozenset(
    {"command", "declaration_command", "unset_command", "pipeline", "redirected_statement", "file_redirect"}
)
_HARMLESS_REDIRECT = re.compile(r"\d*>&[\d-]|[\d&]?>>?\s*/dev/null|<\s*[\w.][\w./-]*")
_DEEPEST = 4


@dataclass(frozen=True)
class Script:
    parts: tuple[Words, ...]
    plain: bool
    """It parsed, and running its parts is all that it does."""
    inputs: tuple[str, ...]
    """Its here-documents and here-strings."""
    detaches: bool
    """It has an `&`."""
    statements: tuple[str, ...]
    """Each command, pipeline and redirection as it is written, with its quotes and assignments.

    A command is there again with each of its assignments alone.
    """
    pipes: tuple[tuple[Words, Words], ...]
    """The parts on the two sides of each `|`."""


def parse(command: str) -> Script:
    import tree_sitter
    import tree_sitter_bash

    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    root = parser.parse(command.encode(errors="replace")).root_node
    # Where bash and this parser could read the text differently, no rule allows it.
    plain = not root.has_error and not re.search(r"[\x00-\x08\x0b-\x1f`]|\\\s", command)
    parts: list[Words] = []
    inputs: list[str] = []
    statements: list[str] = []
    pipes: list[tuple[Words, Words]] = []
    waiting, detaches = [root], False
    while waiting:
        node = waiting.pop()
        waiting += reversed(node.named_children)
        plain &= node.type in _PLAIN
        detaches |= node.type != "binary_expression" and any(each.type == "&" for each in node.children)
        if node.type in _STATEMENTS:
            statements.append(_source(node))
        if node.type == "file_redirect":
            plain &= bool(_HARMLESS_REDIRECT.fullmatch(_source(node)))
        elif node.type == "command":
            parts.append(part := _part(node))
            assigned = (each for each in node.named_children if each.type == "variable_assignment")
            statements += (" ".join((_source(each), *part)) for each in assigned)
        elif node.type == "pipeline":
            sides = ((_part_at(left, -1), _part_at(right, 0)) for left, right in pairwise(_members(node)))
            pipes += filter(all, sides)
        elif node.type == "heredoc_body":
            inputs.append(_source(node))
        elif node.type == "herestring_redirect":
            inputs.append(_unquoted(_source(node).removeprefix("<<<")))
    if root.has_error:
        parts += [tuple(re.findall(r"[^\s'\"\\]+", piece)) for piece in re.split(r"[;&|()`\n]", command)]
    return Script(tuple(filter(None, parts)), plain, tuple(inputs), detaches, tuple(statements), tuple(pipes))


def denying_rule(command: str, rules: Sequence[str]) -> str | None:
    """The rule that some part of `command` breaks, however that part is wrapped."""
    if not rules:
        return None
    return next((rule for part in all_that_may_run(command) for rule in rules if breaks(part, rule)), None)


def all_that_may_run(command: str) -> Iterator[Words]:
    """Yield each part of a command, and whatever a wrapper among them may start."""
    for script in _all_scripts(command):
        for part in script.parts:
            yield from _unwrapped(part)


def all_statements(command: str) -> Iterator[str]:
    """Yield each statement that may run as it is written, and each pipe without what wraps its sides."""
    for script in _all_scripts(command):
        yield from script.statements
        for left, right in script.pipes:
            for sides in product(_unwrapped(left), _unwrapped(right)):
                yield " | ".join(" ".join((_base(side[0]), *side[1:])) for side in sides)


def breaks(part: Words, rule: str) -> bool:
    """Whether a part begins with a rule's words, however its options are written."""
    program, wanted = part[0], _rule_words(rule)
    named = wanted and any(fnmatchcase(name, wanted[0]) for name in (program, _base(program)))
    return bool(named) and has_words(_base(program), part[1:], wanted[1:])


def is_spelling_of(part: Words, rule: str) -> bool:
    """Whether a part is the rule's command and no more, however its options are written."""
    if not breaks(part, rule):
        return False
    wanted, given = _rule_words(rule), part[1:]
    if wanted[1:] and not wanted[1].startswith("-") and wanted[1] in given:
        # The options before a subcommand, as in `git -C app reset`, do not make it another command.
        given = given[given.index(wanted[1]) :]
    return breaks(wanted, shlex.join((_base(part[0]), *given)))


def runs_more(part: Words, rule: str) -> bool:
    """Whether a part starts a program of which a rule that matches it says nothing."""
    wraps = _base(part[0]) in _WRAPPERS and len(part) > 1 and len(_rule_words(rule)) < 2
    return wraps or bool(_RUNS_FOUND.intersection(part))


def leaves_running(command: str) -> bool:
    """Whether it starts something with `&`, and then neither waits for that nor ends it."""
    if not re.search(r"(?<![&>|<])&(?![&>])", command):
        return False
    script = parse(command)
    return script.detaches and not any(part[0] in ("wait", "kill", "pkill", "trap") for part in script.parts)


def allowed_by_rules(command: str, rules: Sequence[str]) -> bool:
    if not rules:
        return False
    script = parse(command)
    wanted = [words for rule in rules if (words := _rule_words(rule))]
    return script.plain and bool(script.parts) and all(_allowed(part, wanted) for part in script.parts)


def _allowed(part: Words, rules: Sequence[Words]) -> bool:
    match part:
        case ("time" | "nice" | "nohup" | "command", first, *rest):
            return _allowed((first, *rest), rules)
        case ("timeout", seconds, first, *rest) if re.fullmatch(r"[\d.]+[smh]?", seconds):
            return _allowed((first, *rest), rules)
        case _:
            # A rule that names only a wrapper says nothing of what that wrapper runs.
            shortest = 2 if _base(part[0]) in _WRAPPERS and len(part) > 1 else 1
            return not _RUNS_FOUND.intersection(part) and any(
                shortest <= len(rule) <= len(part) and all(map(fnmatchcase, part, rule)) for rule in rules
            )


def _all_scripts(command: str) -> Iterator[Script]:
    # A backslash joins two lines, except in a comment, so both readings are judged.
    for text in {command, command.replace("\\\n", "")}:
        yield from _scripts(text, _DEEPEST)


def _scripts(command: str, depth: int) -> Iterator[Script]:
    """Yield a command's script, and each that it may give to a shell."""
    yield (script := parse(command))
    given = [*script.inputs] if any(_base(part[0]) in _SHELLS for part in script.parts) else []
    for part in script.parts:
        if _wraps(part) and _SHELLS.intersection(map(_base, part)):
            given += part[1:]
    for text in given if depth else ():
        yield from _scripts(text, depth - 1)


def _wraps(part: Words) -> bool:
    named = _base(part[0]) in _WRAPPERS or part[1:2] in (("run",), ("exec",))
    return named or bool(_RUNS_FOUND.intersection(part))


def _unwrapped(part: Words) -> Iterator[Words]:
    # Each wrapper has options of its own, so any later word may start the command.
    return (part[start:] for start in range(min(len(part), 64) if _wraps(part) else 1))


def _rule_words(rule: str) -> Words:
    text = rule.strip().removesuffix(":*").removesuffix(" *")
    try:
        return tuple(shlex.split(text))
    except ValueError:
        return tuple(text.split())


def _part(command: "Node") -> Words:
    return tuple(_unquoted(_source(word)) for word in _words(command))


def _part_at(node: "Node", end: int) -> Words:
    """The first or the last part of a statement. Empty if it has none there."""
    while node.type != "command" and (members := _members(node)):
        node = members[end]
    return _part(node) if node.type == "command" else ()


def _members(node: "Node") -> list["Node"]:
    return [each for each in node.named_children if not each.type.endswith(("redirect", "comment"))]


def _words(command: "Node") -> Iterator["Node"]:
    yield from command.children_by_field_name("name")
    yield from command.children_by_field_name("argument")
    if command.parent and command.parent.type == "redirected_statement":
        # The parser takes arguments that follow a redirection for more of its targets.
        for redirect in command.parent.children_by_field_name("redirect"):
            yield from redirect.children_by_field_name("destination")[1:]


def _source(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word[1:] if word.startswith("$'") else word))
    except ValueError:
        return word


def _base(program: str) -> str:
    return program.rpartition("/")[2]
