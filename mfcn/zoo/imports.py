"""Running a user's Python file as its own project would import it."""

import ast
import sys
import types
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path

from mfcn.support.files import digest

HIGHEST_ROOT = 4  # folders above the file


def _imports(tree: ast.Module) -> tuple[set[str], int]:
    """The top-level names that it imports, and how many folders its relative imports go up."""
    nodes = list(ast.walk(tree))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    sources = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [node.module for node in sources if node.module and not node.level]
    return {name.partition(".")[0] for name in names}, max((node.level for node in sources), default=0)


def _project_root(folder: Path, names: set[str]) -> Path | None:
    """The nearest folder above that holds one of `names`: the file's own package, or one that is found nowhere else."""
    absent = {name for name in names if name not in sys.modules and find_spec(name) is None}
    for inner, root in zip((folder, *folder.parents), folder.parents[:HIGHEST_ROOT], strict=False):
        if inner.name in names or any((root / name).is_dir() or (root / f"{name}.py").is_file() for name in absent):
            return root
    return None


def _package(folder: Path, levels: int) -> str:
    """The name of `folder` as a package from which relative imports can go `levels` up."""
    top = (folder, *folder.parents)[levels - 1]
    while (top.parent / "__init__.py").exists() and top.parent != top:
        top = top.parent
    holder = types.ModuleType(f"mfcn_project_{digest(top.parent)}")
    holder.__path__ = [str(top.parent)]
    sys.modules[holder.__name__] = holder
    return ".".join([holder.__name__, *folder.relative_to(top.parent).parts])


def run_file(path: Path) -> types.ModuleType:
    """The module in `path`, which is absolute. This changes `sys.path`, so call it within `Surroundings`."""
    tree = ast.parse(path.read_bytes(), str(path))
    names, levels = _imports(tree)
    sys.path.insert(0, str(path.parent))
    invalidate_caches()
    if root := _project_root(path.parent, names):
        sys.path.insert(1, str(root))
    # What its neighbours import from the top of a clone must not hide anything that is installed.
    sys.path += [str(parent) for parent in path.parents[:HIGHEST_ROOT] if (parent / ".git").exists()][:1]
    package = f"{_package(path.parent, levels)}." if levels else ""
    name = f"{package}mfcn_factory_{digest(path.parent, path.name)}"
    sys.modules[name] = module = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(path))))
    module.__file__ = str(path)
    exec(compile(tree, module.__file__, "exec"), vars(module))
    return module
