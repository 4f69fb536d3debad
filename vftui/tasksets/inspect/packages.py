"""What a virtual environment holds, and what inspect-evals declares there. Nothing of it is imported."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from vftui.core.errors import InputError
from vftui.core.text import Json, one_line
from vftui.harnesses.agents.install import query_python

CATALOGUE = "inspect_evals"
"""The package, and so the first part of its tasks' names."""

# inspect-evals asks for these by a name that is not theirs in any registry. An archive needs no git.
_FROM_A_REPOSITORY = {
    "instruction-following-eval": "https://github.com/josejg/instruction_following_eval/archive/"
    "0c495b2f95155e8b10acb919ae283bfb4d5be6e2.tar.gz"
}
_DESCRIBE = f"""
import importlib.metadata as m, importlib.util, json, sysconfig
found = {{d.name: d for d in reversed(list(m.distributions())) if d.name}}
catalogue = importlib.util.find_spec("{CATALOGUE}")
requires = [d.requires or [] for name, d in found.items() if name.replace("-", "_") == "{CATALOGUE}"]
print(json.dumps({{
    "versions": {{name: d.version for name, d in found.items()}},
    "site": sysconfig.get_path("purelib"),
    "catalogue": catalogue and list(catalogue.submodule_search_locations)[0],
    "requires": sum(requires, []),
}}))
"""
_OF_AN_EXTRA = re.compile(r"""(?P<requirement>.+?)\s*(?:;|\band)\s*extra == ['"](?P<extra>[^'"]+)['"]""")
_NAME = re.compile(r"[\w.-]+")


@dataclass(frozen=True, slots=True)
class Packages:
    """The packages of one environment."""

    versions: dict[str, str]
    site: Path
    catalogue: Path | None
    """The folder of inspect-evals."""
    _requires: list[str]

    @classmethod
    def of(cls, python: Path) -> "Packages":
        found = query_python(python, _DESCRIBE)
        versions = {name_in(name): version for name, version in found["versions"].items()}
        catalogue = Path(found["catalogue"]) if found["catalogue"] else None
        return cls(versions, Path(found["site"]), catalogue, found["requires"])

    def evals(self, mentioning: str = "") -> dict[str, Json]:
        """Each eval's eval.yaml, by its folder's name. Parsing only those that mention a word saves time."""
        found = {}
        for path in sorted(self.catalogue.glob("*/eval.yaml")) if self.catalogue else ():
            try:
                if mentioning in (text := path.read_text(encoding="utf-8")):
                    found[path.parent.name] = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            except (OSError, ValueError, yaml.YAMLError) as error:
                raise InputError(f"cannot read {path}: {one_line(str(error), 300)}") from None
        return found

    def eval_of(self, task: str) -> tuple[str, Json] | None:
        """The name and eval.yaml of the eval that holds a task, such as inspect_evals/ifeval."""
        package, _, name = task.partition("/")
        for folder, declared in self.evals(mentioning=name).items() if package == CATALOGUE else ():
            if any(each["name"] == name for each in declared["tasks"]):
                return folder, declared
        return None

    def requirements(self, extra: str) -> list[str]:
        """What an extra of inspect-evals adds, as pip's arguments."""
        found: list[str] = []
        for match in filter(None, map(_OF_AN_EXTRA.fullmatch, self._requires)):
            if name_in(match["extra"]) != name_in(extra):
                continue
            requirement = match["requirement"]
            if (name := name_in(requirement)) == name_in(CATALOGUE):
                for inner in _NAME.findall(requirement.partition("[")[2].partition("]")[0]):
                    found += self.requirements(inner)
            else:
                source = _FROM_A_REPOSITORY.get(name)
                found.append(f"{name} @ {source}" if source else requirement)
        return found

    def lacking(self, extra: str) -> list[str]:
        """The names of an extra's packages that are not installed. Those for only some Pythons are left out."""
        names = [name_in(requirement) for requirement in self.requirements(extra) if ";" not in requirement]
        return [name for name in names if name not in self.versions]


def name_in(requirement: str) -> str:
    """The package's name, spelled as registries compare it."""
    match = _NAME.match(requirement)
    return re.sub(r"[-_.]+", "-", match[0] if match else "").lower()
