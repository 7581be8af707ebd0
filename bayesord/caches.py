"""Where caches go when the home folder cannot be written, as on clusters and in containers."""

import atexit
import os
import shlex
import shutil
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def _writable(folder: Path) -> bool:
    """Whether the folder can be written, or else made."""
    nearest = next((path for path in (folder, *folder.parents) if os.path.exists(path)), folder)
    return folder.is_absolute() and os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def _in_home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(default))


@cache
def spare_folder() -> Path:
    """A temporary folder that outlasts the run, and that only this user can write.

    Caches hold code that is run, so a folder of that name that others control is not used.
    """
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir(), f"bayesord-{os.getuid()}")
        with suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            found = folder.lstat()
            private = found.st_uid == os.getuid() and stat.S_IMODE(found.st_mode) == 0o700
            if private and stat.S_ISDIR(found.st_mode):
                return folder
    folder = Path(tempfile.mkdtemp(prefix="bayesord-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def cache_folder() -> Path:
    """For bayesord's own cached files."""
    usual = _in_home("XDG_CACHE_HOME", "~/.cache") / "bayesord"
    return usual if _writable(usual) else spare_folder() / "features"


def _pytensor_folder_is_chosen() -> bool:
    settings = [os.environ.get("PYTENSOR_FLAGS", "")]
    for name in os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep):
        with suppress(OSError):
            settings.append(Path(os.path.expanduser(name)).read_text())
    return any("compiledir" in text for text in settings)


def redirect_unwritable_caches() -> None:
    """Send libraries to the spare folder if they need one. They read this when imported."""
    cached = _in_home("XDG_CACHE_HOME", "~/.cache")
    usual = {
        "MPLCONFIGDIR": [cached / "matplotlib", _in_home("XDG_CONFIG_HOME", "~/.config")],
        # A read-only folder of downloaded models is still of use.
        "HF_HOME": [] if os.path.exists(cached / "huggingface") else [cached / "huggingface"],
        # librosa's kernels, which would not even import.
        "NUMBA_CACHE_DIR": [] if _writable(Path(__file__).parent) else [cached / "numba"],
    }
    with suppress(OSError):  # With no temporary folder either, what needs no cache still runs.
        for variable, folders in usual.items():
            if not os.environ.get(variable) and not all(map(_writable, folders)):
                os.environ[variable] = str(spare_folder() / variable.lower())
        compiled = Path(os.path.expanduser("~/.pytensor"))
        if not _writable(compiled) and not _pytensor_folder_is_chosen():
            flag = shlex.quote(f"base_compiledir={spare_folder() / 'pytensor'}")
            os.environ["PYTENSOR_FLAGS"] = f"{os.environ.get('PYTENSOR_FLAGS', '')},{flag}"
