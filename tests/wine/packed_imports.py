"""Serves imports from one file, because Wine takes over a millisecond for each look at a file.

Run as a program, it packs the bytecode of the package and of every module that the package loads. `.ci/wine` does that
before each run. The modules keep their paths, and only the time that a process takes to start differs.
"""

import marshal
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

PACK = r"C:\imports.pack"
# The libraries' part, which is kept from run to run.
_LIBRARIES_PACK = r"C:\libraries.pack"
_LENGTH_BYTES = 4
# These are loaded only once they are needed.
_LIBRARIES = (
    *("httpcore", "anyio._backends._asyncio", "encodings.idna", "rich.markdown", "rich.table", "filelock"),
    *("uvicorn.protocols.http.httptools_impl", "uvicorn.lifespan.on", "uvicorn.lifespan.off", "uvicorn.loops.auto"),
    *("pytest", "hypothesis.strategies", "execnet"),
)


class _Loader(SourceFileLoader):
    def get_code(self, name):
        return marshal.loads(self.bytecode)


class Finder:
    def __init__(self):
        import mmap

        with open(PACK, "rb") as file:  # noqa: PTH123
            pack = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        index_end = _LENGTH_BYTES + int.from_bytes(pack[:_LENGTH_BYTES])
        self._index = marshal.loads(pack[_LENGTH_BYTES:index_end])
        self._bytecode = pack[index_end:]

    def find_spec(self, name, path, target=None):
        if name not in self._index:
            return None
        found_in, origin, subfolders, start, end = self._index[name]
        # A test may have put another copy of the package first.
        if name == "agent_bridge" or (path is not None and found_in not in path):
            return None
        spec = ModuleSpec(name, _Loader(name, origin), origin=origin)
        spec.loader.bytecode = self._bytecode[start:end]
        spec.submodule_search_locations = subfolders
        spec.has_location = True
        return spec


def _libraries():
    """Return the entry of each module that the package loads, apart from its own."""
    import importlib
    import pkgutil
    from contextlib import suppress

    import agent_bridge

    ours = [module.name for module in pkgutil.walk_packages(agent_bridge.__path__, "agent_bridge.")]
    for name in [*ours, *_LIBRARIES]:
        if not name.endswith("__main__"):
            with suppress(ImportError):
                importlib.import_module(name)
    specs = {name: getattr(module, "__spec__", None) for name, module in sys.modules.items()}
    return {
        name: _entry(name, spec.origin)
        for name, spec in specs.items()
        if spec and spec.name == name and type(spec.loader) is SourceFileLoader and not name.startswith("agent_bridge")
    }


def _package():
    from importlib.util import find_spec
    from pathlib import Path

    root = Path(find_spec("agent_bridge").origin).parent
    paths = {".".join(path.relative_to(root.parent).with_suffix("").parts): path for path in root.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): str(path) for name, path in paths.items()}
    return {name: _entry(name, path) for name, path in paths.items()}


def _entry(name, origin):
    return origin, marshal.dumps(SourceFileLoader(name, origin).get_code(name))


def _pack():
    from pathlib import Path

    kept = Path(_LIBRARIES_PACK)
    if not kept.exists():
        kept.write_bytes(marshal.dumps(_libraries()))
    index = {}
    bytecode = bytearray()
    for name, (origin, code) in (marshal.loads(kept.read_bytes()) | _package()).items():
        folder = Path(origin).parent
        is_package = origin.endswith("__init__.py")
        found_in = folder.parent if is_package else folder
        subfolders = [str(folder)] if is_package else None
        index[name] = (str(found_in), origin, subfolders, len(bytecode), len(bytecode) + len(code))
        bytecode += code
    packed_index = marshal.dumps(index)
    Path(PACK).write_bytes(len(packed_index).to_bytes(_LENGTH_BYTES) + packed_index + bytecode)


if __name__ == "__main__":
    _pack()
