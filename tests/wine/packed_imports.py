"""Serves imports from one file, because Wine takes over a millisecond for each look at a file.

Run as a program, it packs the bytecode of the package and of every module that the package loads. `.ci/wine` does that
before each run. The modules keep their paths, and only the time that a process takes to start differs.
"""

import marshal
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

PACK = r"C:\imports.pack"
_LENGTH_BYTES = 4
# These are loaded only once they are needed.
_LIBRARIES = (
    *("httpcore", "anyio._backends._asyncio", "encodings.idna", "rich.markdown", "rich.table", "filelock"),
    *("uvicorn.protocols.http.httptools_impl", "uvicorn.lifespan.on", "uvicorn.lifespan.off", "uvicorn.loops.auto"),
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


def _load_everything():
    import importlib
    import pkgutil
    from contextlib import suppress

    import agent_bridge

    ours = [module.name for module in pkgutil.walk_packages(agent_bridge.__path__, "agent_bridge.")]
    for name in [*ours, *_LIBRARIES]:
        if not name.endswith("__main__"):
            with suppress(ImportError):
                importlib.import_module(name)


def _pack():
    from pathlib import Path

    index = {}
    bytecode = bytearray()
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec and spec.name == name and type(spec.loader) is SourceFileLoader:
            start = len(bytecode)
            bytecode += marshal.dumps(spec.loader.get_code(name))
            is_package = spec.submodule_search_locations is not None
            folder = Path(spec.origin).parent
            found_in = folder.parent if is_package else folder
            index[name] = (str(found_in), spec.origin, [str(folder)] if is_package else None, start, len(bytecode))
    packed_index = marshal.dumps(index)
    Path(PACK).write_bytes(len(packed_index).to_bytes(_LENGTH_BYTES) + packed_index + bytecode)


if __name__ == "__main__":
    _load_everything()
    _pack()
