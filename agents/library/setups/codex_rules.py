"""Codex's `.rules` files. They are Starlark, whose plain calls Python can parse. Nothing in them is run."""

import ast
import shlex
from itertools import product
from math import prod

from ....protocol.rules import Effect, Rule
from ..places import Broken, read_text
from .file import SetupFile, items, text, texts

_EFFECTS: dict[str, Effect] = {"prompt": "ask", "forbidden": "deny"}
_MOST_SPELLINGS = 1000


def read_rules(file: SetupFile) -> None:
    """Take the rules that forbid or prompt. One that allows lifts Codex's sandbox, which none may here."""
    try:
        statements = ast.parse(read_text(file.path, file.inside)).body
    except Broken as error:
        file.problem = error.warning(file.path)
        return
    except (SyntaxError, RecursionError, MemoryError) as error:
        file.problem = Broken("it is not valid Starlark", getattr(error, "lineno", None)).warning(file.path)
        return
    for statement in statements:
        with file.trying(f"line {statement.lineno}", limit=True):
            given = _arguments(statement)
            if (decision := text(given.get("decision", "allow"))) == "allow":
                file.skip("the rules that allow", "use `allow_commands`")
            elif decision in _EFFECTS:
                file.rules += _rules(decision, given.get("pattern"))
                file.applied.append(f"the {decision} rules")
            else:
                raise Broken("`decision` must be allow, prompt or forbidden")
    # There the strictest rule wins, and here the last.
    file.rules.sort(key=lambda rule: rule.effect == "deny")


def _arguments(statement: ast.stmt) -> dict[str | None, object]:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), positional, named)):
            nodes = dict(zip(("pattern", "decision"), positional, strict=False))
            given = {**nodes, **{each.arg: each.value for each in named}}
            try:
                return {key: ast.literal_eval(node) for key, node in given.items()}
            except (ValueError, TypeError) as error:
                raise Broken("Axl reads only values that are written out") from error
        case _:
            raise Broken("Axl reads only `prefix_rule`")


def _rules(decision: str, pattern: object) -> list[Rule]:
    """Make a rule for each spelling: a list within the pattern holds the choices for that word."""
    choices = [texts(word) for word in items(pattern)]
    if not choices or not 0 < prod(map(len, choices)) <= _MOST_SPELLINGS:
        raise Broken(f"its `pattern` must give from 1 to {_MOST_SPELLINGS:,} commands")
    return [
        Rule(
            effect=_EFFECTS[decision],
            tools=("bash",),
            pattern=f"{' '.join(words)} *",
            written=f"{shlex.join(words)}: {decision}",
        )
        for words in product(*choices)
    ]
