"""Tools from the user's Python modules."""

import importlib
import sys
import traceback
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from toolcrib.base.errors import ToolcribError
from toolcrib.base.own_files import protect

_MARK = "__toolcrib_imported__"


def import_from(folder: Path, name: str) -> ModuleType:
    """Import a module, looking in `folder` first. A failure names the file and line."""
    top = name.partition(".")[0]
    importlib.invalidate_caches()
    here, loaded = PathFinder.find_spec(top, [str(folder)]), sys.modules.get(top)
    if here and loaded and not _is_within(loaded, folder):
        if getattr(loaded, _MARK, False):  # Another config's module of the same name.
            for each in [each for each in sys.modules if each.partition(".")[0] == top]:
                del sys.modules[each]
        elif here.origin:
            raise ToolcribError(
                f"Cannot import {here.origin}: Python already has a module {top!r}. Rename it."
            )
    # It stays on the path, since handlers may import their neighbours when they are called.
    sys.path[:] = [str(folder), *(each for each in sys.path if each != str(folder))]
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:  # A script may exit as it is imported.
        own = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if folder in Path(frame.filename).parents
        ]
        where = f"{own[-1].filename}, line {own[-1].lineno}" if own else f"looked in {folder}"
        raise ToolcribError(f"Cannot import {name!r}: {type(error).__name__}: {error} ({where}).") from error
    # Its whole package, and the names that would be imported in its place.
    for path in filter(None, (getattr(module, "__file__", None), folder / top, folder / f"{top}.py")):
        protect(path)
    if here and _is_within(sys.modules[top], folder):
        setattr(sys.modules[top], _MARK, True)
    return module


def _is_within(module: ModuleType, folder: Path) -> bool:
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or "/"]
    return any(Path(place).resolve().parent == folder for place in places)
