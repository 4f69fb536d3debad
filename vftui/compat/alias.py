"""Makes `import verifiers.v1` give vftui's classes, whether or not verifiers is installed."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from vftui.compat.names import exported, modules, source_of
from vftui.plugins.generation import note_use
from vftui.plugins.loading import import_object


class _AliasModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__all__":
            raise AttributeError(name)
        note_use(sys._getframe(1).f_globals.get("__name__", ""), self.__name__, name)
        if name == "__all__":
            return dir(self)
        if f"{self.__name__}.{name}" in modules():
            return import_module(f"{self.__name__}.{name}")
        if source := source_of(self.__name__, name):
            return import_object(source)
        raise AttributeError(_why_not(self.__name__, name), name=None, obj=None)

    def __dir__(self) -> list[str]:
        return sorted(exported(self.__name__))


class VerifiersAlias(MetaPathFinder, Loader):
    """The import hook that answers for `verifiers` and its submodules."""

    def __init__(self) -> None:
        self._displaced: dict[str, ModuleType] = {}
        self._members: ModuleType | None = None
        """Imported once someone imports verifiers, so that plain vftui code does not wait for it."""

    def install(self) -> None:
        if self not in sys.meta_path:
            self._displaced = _evict()
            sys.meta_path.insert(0, self)
            if self._members:
                self._members.add_members()

    def uninstall(self) -> None:
        """Remove the hook, and give a script or notebook its own verifiers back."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            if self._members:
                self._members.remove_members()
            _evict()
            sys.modules.update(self._displaced)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _is_verifiers(fullname):
            return None
        if fullname not in modules():
            # Python also tries `from module import name` as a submodule, and would hide a ModuleNotFoundError.
            parent, _, name = fullname.rpartition(".")
            raise ImportError(_why_not(parent, name))
        return ModuleSpec(fullname, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if self._members is None:
            self._members = import_module("vftui.compat.members")
            self._members.add_members()
        return _AliasModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Names are looked up on first use."""


VERIFIERS_ALIAS = VerifiersAlias()


def _why_not(module: str, name: str) -> str:
    from vftui.compat.refusals import why_not

    return why_not(module, name)


def _evict() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_verifiers(name)}


def _is_verifiers(module: str) -> bool:
    return module.partition(".")[0] == "verifiers"
