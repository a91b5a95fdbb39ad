"""Packages that only re-export, loaded one name at a time.

LiteLLM uses a few of the OpenAI SDK's generated types, and their packages import all the others.
"""

import ast
import importlib
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class LazyReexports(MetaPathFinder):
    def __init__(self, *packages: str) -> None:
        self._prefixes = tuple(f"{package}." for package in packages)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not f"{fullname}.".startswith(self._prefixes):
            return None
        spec = PathFinder.find_spec(fullname, path)
        if spec and spec.origin and spec.origin.endswith("__init__.py"):
            spec.loader = _Loader(fullname, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        origins = _reexports(self.get_data(self.path))
        if origins is None:
            super().exec_module(module)
            return

        def load(name: str) -> object:
            if name in origins:
                source, original = origins[name]
                setattr(module, name, getattr(importlib.import_module(source, module.__name__), original))
                return vars(module)[name]
            # An eager package has its submodules as attributes too.
            if any(source == f".{name}" for source, _ in origins.values()):
                return importlib.import_module(f".{name}", module.__name__)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module).update(__getattr__=load, __all__=list(origins))


def _reexports(source: bytes) -> dict[str, tuple[str, str]] | None:
    """For each name, its module and its name there. None if the file does anything else."""
    origins: dict[str, tuple[str, str]] = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.ImportFrom(module="__future__") | ast.Assign(targets=[ast.Name(id="__all__")]):
                pass
            case ast.ImportFrom(module=str(module), level=level, names=names) if names[0].name != "*":
                origins |= {each.asname or each.name: ("." * level + module, each.name) for each in names}
            case _:
                return None
    # Importing a submodule would overwrite a name that is the same as its own.
    return None if any(f".{name}" == source for name, (source, _) in origins.items()) else origins
