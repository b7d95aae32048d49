"""Downloads that every checkout and process of one user shares."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache folder `name`. `fill` runs until it has succeeded once, in one process at a time."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "turnwatch"
    folder = root / name
    # A marker, because renaming a finished folder into place would break conda's absolute paths.
    complete = folder / ".complete"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f"{name}.lock"):
        if not complete.exists():
            print(f"Fetching {name} into {root} (first use only)", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder
