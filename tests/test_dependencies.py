"""What the package imports is declared, and the libraries' internals that it uses are there."""

import ast
import sys
import tomllib
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
# Modules with no promise of staying as they are, besides any name with a leading underscore.
INTERNAL = ("llvmlite", "numba.core", "nutpie.", "pytensor.link", "pandas.io.common")


def imported():
    """The dotted name of each thing that the package imports from a library."""
    names = set()
    for path in (ROOT / "bayesord").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    known = {"bayesord", *sys.stdlib_module_names}
    return sorted(name for name in names if name.partition(".")[0] not in known)


IMPORTED = imported()


@pytest.fixture(scope="module")
def requirement_of():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["speech"]
    declared = {canonicalize_name(wanted.name): wanted for wanted in map(Requirement, lines)}
    owners = packages_distributions()

    def find(name):
        top = name.partition(".")[0]
        return declared.get(canonicalize_name(owners.get(top, [top])[0]))

    return find


def test_every_import_is_declared(requirement_of):
    assert [name for name in IMPORTED if not requirement_of(name)] == []


@pytest.mark.parametrize("name", [n for n in IMPORTED if n.startswith(INTERNAL) or "._" in n])
def test_an_internal_is_in_its_place_and_its_library_has_an_upper_bound(name, requirement_of):
    requirement = requirement_of(name)
    assert any(part.operator == "<" for part in requirement.specifier), f"{name} needs a bound"
    module, _, last = name.rpartition(".")
    try:
        getattr(import_module(module), last, None) or import_module(name)
    except ImportError:
        pytest.fail(f"{name} has moved in this release of {requirement.name}.")


def test_numbas_cache_has_the_hooks_that_jit_overrides():
    from numba.core.caching import CompileResultCacheImpl, FunctionCache

    from bayesord.em.clusters import binned

    assert hasattr(CompileResultCacheImpl, "get_filename_base")
    assert hasattr(FunctionCache, "_impl_class") and hasattr(FunctionCache, "save_overload")
    assert binned.stats.cache_path, "numba's dispatcher no longer reads its cache from _cache"
