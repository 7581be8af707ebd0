"""No compiled code outlives its source, and an unwritable home stops nothing."""

import importlib
import linecache
import os
import sys
import tempfile

import pytest

from bayesord import caches
from bayesord.hmm import jit

SOURCES = {
    "__init__": "",
    "settings": "GAIN = 2\n\ndef describe():\n    return 'plain'\n",
    "inner": "from bayesord.hmm.jit import inlined\n\n@inlined\ndef step(x):\n    return x + 1\n",
    "outer": (
        "from bayesord.hmm.jit import kernel\n"
        "from toy.inner import step\n"
        "from toy.settings import GAIN, describe\n\n"
        "@kernel\ndef answer(x):\n    return GAIN * step(x)\n"
    ),
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Edits a small package, and imports its kernel as a new process would."""
    (tmp_path / "toy").mkdir()
    for name, text in SOURCES.items():
        (tmp_path / "toy" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(jit, "source_version", jit.source_version.__wrapped__)

    def imported(module="outer", old="", new=""):
        path = tmp_path / "toy" / f"{module}.py"
        path.write_text(path.read_text().replace(old, new))
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        linecache.clearcache()
        return importlib.import_module("toy.outer").answer

    return imported


def test_a_cache_lasts_exactly_as_long_as_the_code_in_it(toy):
    assert toy()(1) == 4
    same = toy("settings", "plain", "other")
    assert same(1) == 4 and same.stats.cache_hits
    assert toy("inner", "x + 1", "x + 2")(1) == 6
    last = toy("settings", "GAIN = 2", "GAIN = 3")
    assert last(1) == 9
    assert len(os.listdir(last.stats.cache_path)) == 2  # One index, and one file of code.


def test_kernels_run_where_nothing_can_be_cached(toy, monkeypatch):
    def read_only(*_, **__):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", read_only)
    assert toy()(1) == 4


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # Not even root can make a folder in a file.
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home")})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(caches, "spare_folder", caches.spare_folder.__wrapped__)


def test_libraries_get_a_folder_unless_the_user_chose_one(homeless, tmp_path):
    os.environ["HF_HOME"] = "chosen"
    caches.redirect_unwritable_caches()
    spare = str(tmp_path / f"bayesord-{os.getuid()}")
    assert spare in os.environ["PYTENSOR_FLAGS"] and spare in os.environ["MPLCONFIGDIR"]
    assert os.environ["HF_HOME"] == "chosen" and caches.cache_folder().is_relative_to(spare)


def test_a_temporary_folder_that_others_can_write_is_not_used(homeless, tmp_path):
    planted = tmp_path / f"bayesord-{os.getuid()}"
    planted.mkdir()
    planted.chmod(0o777)
    assert caches.spare_folder() != planted
