"""What permission rules say of one tool call."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import urlsplit

from ..protocol.home import with_user_home
from ..protocol.rules import ANY, Effect, Rule, RuleList
from . import commands
from .authority import covers
from .denied import gitignore_matcher

_STRICTNESS: tuple[Effect, ...] = ("allow", "ask", "deny")
# Such a pattern, as `curl * | sh` or `STAGE=prod *`, names what the words of one part do not hold.
_BEYOND_WORDS = re.compile(r"""[|;&<>"']|^(\w+=|(export|unset|declare)\b)""")


@dataclass(frozen=True)
class Subject:
    """What one call acts on."""

    tool: str
    command: str | None = None
    paths: tuple[Path, ...] = ()
    names: tuple[str, ...] = ("",)
    """For any other tool: its address, its query, or the skills or agents that it names."""
    folders: tuple[Path, ...] = ()
    """Those that a relative pattern is read from."""
    user: str = "~"


@dataclass(frozen=True)
class Ruling:
    effect: Effect
    why: str = ""
    """A sentence that names the rule or hook, unless it allows."""
    yields: bool = False


def strictest(rulings: Iterable[Ruling | None]) -> Ruling | None:
    found = filter(None, rulings)
    return max(found, key=lambda each: (_STRICTNESS.index(each.effect), not each.yields), default=None)


def ruling_on(subject: Subject, lists: Iterable[RuleList]) -> Ruling | None:
    """Return the strictest that any list says. None: no rule speaks of the call."""
    return strictest(_of_list(subject, each) for each in lists)


def _of_list(subject: Subject, listed: RuleList) -> Ruling | None:
    if not (rules := [rule for rule in listed.rules if covers(rule.tools, subject.tool)]):
        return None
    decided = list(_deciding(subject, rules))
    limits = [_limit(rule, rules, listed.source) for rule in decided if rule and rule.effect != "allow"]
    approved = listed.grants and decided and all(rule and rule.approves for rule in decided)
    return strictest(limits) or (Ruling("allow") if approved else None)


def _limit(rule: Rule, rules: Sequence[Rule], source: str) -> Ruling:
    verb = "forbids this" if rule.effect == "deny" else "asks for approval"
    why = f"The rule `{rule.written}` in {source} {verb}."
    later = rules[rules.index(rule) :]
    if rule.effect == "deny" and (
        left := [each.pattern for each in later if each.effect != "deny" and each.pattern != ANY]
    ):
        why += f" It leaves only: {', '.join(left[:30])}."
    return Ruling(rule.effect, why, rule.yields)


def _deciding(subject: Subject, rules: Sequence[Rule]) -> Iterator[Rule | None]:
    """Yield the rule that decides each thing that the call acts on."""
    if subject.command is not None:
        yield from _of_command(subject.command, rules)
    elif subject.paths:
        yield from (_last(rules, partial(_matches_path, subject, path)) for path in subject.paths)
    else:
        yield from (_last(rules, partial(_matches_name, name)) for name in subject.names)


def _last(rules: Sequence[Rule], matches: Callable[[Rule], bool]) -> Rule | None:
    return next((rule for rule in reversed(rules) if rule.pattern == ANY or matches(rule)), None)


def _of_command(command: str, rules: Sequence[Rule]) -> Iterator[Rule | None]:
    script = commands.parse(command)
    named = [rule for rule in rules if rule.pattern != ANY]
    # A change of folder does nothing by itself, so only a rule that names it counts.
    parts = [part for part in script.parts if part[0] != "cd"] or script.parts or [(command,)]
    for part in parts:
        yield _last(rules, partial(_matches_part, part, script.plain))
    # These may not be commands at all, so they can break a rule but need none to allow them.
    for part in set(commands.all_that_may_run(command)).difference(parts):
        if (rule := _last(named, partial(_matches_part, part, True))) and rule.effect != "allow":
            yield rule
    if whole := [rule for rule in named if rule.effect != "allow" and _BEYOND_WORDS.search(rule.pattern)]:
        written = set(map(_squeezed, (command, *commands.all_statements(command))))
        written |= {re.sub("[\"']", "", each) for each in written}
        yield from (rule for rule in whole if any(map(_wildcard(_squeezed(rule.pattern)), written)))


def _squeezed(command: str) -> str:
    """Leave out the spaces that mean nothing to the shell."""
    return re.sub(r" ?([|;&<>]) ?", r"\1", " ".join(command.split()))


def _matches_part(part: commands.Words, plain: bool, rule: Rule) -> bool:
    matches = _wildcard(rule.pattern)
    if rule.effect == "allow":
        return plain and bool(matches(" ".join(part))) and not commands.runs_more(part, rule.pattern)
    spellings = (" ".join(part), " ".join((part[0].rpartition("/")[2], *part[1:])))
    if any(map(matches, spellings)):
        return True
    if rule.written.endswith(":*)"):
        # Its author may mean the start of a word, as in `npm run deploy:*` or `dd if=:*`.
        start = rule.pattern.removesuffix(" *")
        no_options = " ".join(word for word in part if not word.startswith("-"))
        start += "" if start.endswith("=") else ":"
        if any(each.startswith(start) for each in (*spellings, no_options)):
            return True
    return (commands.breaks if rule.pattern.endswith("*") else commands.is_spelling_of)(part, rule.pattern)


def _matches_path(subject: Subject, path: Path, rule: Rule) -> bool:
    inner = [str(path.relative_to(folder)) for folder in subject.folders if path.is_relative_to(folder)]
    pattern = with_user_home(rule.pattern, subject.user)
    if rule.syntax == "wildcard":
        # `**/x` is meant to match at the top too.
        matches = _wildcard(pattern.removeprefix("./"))
        outer = [str(path)] if pattern.startswith("/") or not inner else []
        return any(
            matches(name) or (pattern.startswith("**/") and matches(f"/{name}")) for name in inner + outer
        )
    if rule.pattern.startswith(("//", "~/")):
        return gitignore_matcher(("/" + pattern.lstrip("/"),))(str(path).lstrip("/"))
    return any(map(gitignore_matcher((pattern,)), inner))


def _matches_name(name: str, rule: Rule) -> bool:
    if rule.syntax == "domain":
        try:
            name = (urlsplit(name if "//" in name else f"//{name}").hostname or "").rstrip(".")
        except ValueError:
            return rule.effect != "allow"
    return bool(_wildcard(rule.pattern.lower())(name.lower()))


@lru_cache(maxsize=1024)
def _wildcard(pattern: str) -> Callable[[str], object]:
    """`*` is any text and `?` one character. `git log *` also matches a bare `git log`."""

    forms = {pattern, pattern.removesuffix(" *")}
    return re.compile("|".join(translate(each.replace("[", "[[]")) for each in forms)).match
