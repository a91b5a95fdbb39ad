"""Skills: a `SKILL.md` with scripts and references beside it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from .header import DECORATION, ParsedFile, parse
from .placeholders import with_arguments, with_variables
from .places import Broken, ConfigFolder, Dialect, each_read, read_text, walk
from .sources import SkillRepository

_DESCRIPTION_CHARACTERS = 1024
_FILES_SHOWN = 40
_READ = frozenset(
    {"name", "description", "whentouse", "argumenthint", "arguments"}
    | {"disablemodelinvocation", "userinvocable", "userinvokable"}
)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: Path
    inside: Path | None
    hint: str = ""
    for_model: bool = True
    for_person: bool = True
    source: SkillRepository | None = None
    dialect: Dialect = "claude"
    """Whose rules its placeholders follow."""
    unapplied: tuple[str, ...] = ()

    def body(self, variables: Mapping[str, str], arguments: str = "") -> str:
        """Read the skill's instructions, which a library does not hold. Raises `Broken`."""
        document = parse(read_text(self.path, self.inside))
        body = with_variables(document.body.replace("{baseDir}", str(self.path.parent)), self.path, variables)
        # With nothing to fill in, a `$1` is more likely a script's own, which Claude Code's rules leave.
        return with_arguments(body, arguments, self.dialect if arguments else "claude", document)

    def framed(self, body: str) -> str:
        folder = self.path.parent
        files = (
            str((here / name).relative_to(folder))
            for here, _, names in walk(folder, self.inside, [], depth=3)
            for name in names
            if here / name != self.path
        )
        beside = ", ".join(islice(files, _FILES_SHOWN))
        where = f"Its paths are relative to {folder}" + (f", which also holds: {beside}" if beside else "")
        return f"# Skill: {self.name}\n{where}\n\n{body}"


def skills_on(config: ConfigFolder, warnings: list[str]) -> Iterator[Skill]:
    for name in ("skills", "skill") if config.dialect == "opencode" else ("skills",):
        for skill in (
            each for place in config.places(name) for each in _under(place, config.inside, warnings)
        ):
            dialect: Dialect = "opencode" if config.dialect == "opencode" else "claude"
            yield replace(skill, name=config.qualified(skill.name), dialect=dialect)


def unapplied_keys(document: ParsedFile) -> tuple[str, ...]:
    """Name the keys of a skill or a command that have no effect, but for those that only describe it."""
    header = document.header or {}
    return tuple(entry.key for key, entry in header.items() if key not in _READ and key not in DECORATION)


def skills_of_repository(top: Path, inside: Path, warnings: list[str]) -> Iterator[Skill]:
    """Find the skills that a repository publishes. The search is shallow: those folders hold other things."""
    for folder in (top / "skills", *sorted(top.glob("plugins/*/skills"))):
        yield from _under(folder, inside, warnings, depth=2)


def skills_of_checkout(top: Path, source: SkillRepository, warnings: list[str]) -> list[Skill]:
    inside = top.resolve()
    if os.path.lexists(top / "SKILL.md"):
        return list(each_read([top / "SKILL.md"], partial(_read, inside, source, source.name), warnings))
    hidden = (".agents/skills", ".claude/skills", ".axl/skills", "skills/.curated")
    folders = (top, *(top / name for name in hidden))
    found = (skill for folder in folders for skill in _under(folder, inside, warnings, source=source))
    return list(by_name(found).values())


def by_name(skills: Iterable[Skill]) -> dict[str, Skill]:
    found: dict[str, Skill] = {}
    for skill in skills:
        found.setdefault(skill.name, skill)
    return found


def _under(
    folder: Path,
    inside: Path | None,
    warnings: list[str],
    depth: int = 5,
    source: SkillRepository | None = None,
) -> Iterator[Skill]:
    paths: list[Path] = []
    for here, folders, files in walk(folder, inside, warnings, depth):
        if name := next((file for file in files if file.lower() == "skill.md"), None):
            paths.append(here / name)
            folders.clear()
    return each_read(paths, partial(_read, inside, source, None), warnings)


def _read(inside: Path | None, source: SkillRepository | None, name: str | None, path: Path) -> Skill:
    document = parse(read_text(path, inside))
    description = " ".join((document.description(), *document.text("whentouse").split()))
    if not description:
        raise Broken("it has no description and no instructions", 1)
    return Skill(
        name=document.name(name or path.parent.name),
        description=description[:_DESCRIPTION_CHARACTERS],
        path=path,
        inside=inside,
        hint=document.text("argumenthint"),
        for_model=not document.flag("disablemodelinvocation"),
        for_person=document.flag("userinvocable", "userinvokable", default=True),
        source=source,
        unapplied=unapplied_keys(document),
    )
