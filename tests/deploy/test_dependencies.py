"""pyproject.toml against what the source imports. `.ci/oldest` and `.ci/newest` try both ends of its ranges."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / path for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]


def requirements(lines):
    return {canonicalize_name(requirement.name): requirement for requirement in map(Requirement, lines)}


def imported_packages():
    for source in (source for package in PACKAGES for source in package.rglob("*.py")):
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    extras = [lines for name, lines in PROJECT["project"]["optional-dependencies"].items() if name != "test"]
    declared = requirements(sum(extras, PROJECT["project"]["dependencies"]))
    outside = set(imported_packages()) - sys.stdlib_module_names - {package.name for package in PACKAGES}
    providers = packages_distributions()
    assert "numpy" in outside
    # A framework need not be installed here, so its extra is named after the package that it provides.
    for name in outside - PROJECT["project"]["optional-dependencies"].keys():
        assert declared.keys() & map(canonicalize_name, providers.get(name, [name])), name


@pytest.mark.parametrize("name", ["llvmlite", "numba", "soundfile", "uvicorn", "websockets"])
def test_a_package_whose_internals_are_used_has_an_upper_bound(name):
    assert "<" in {bound.operator for bound in requirements(PROJECT["project"]["dependencies"])[name].specifier}
