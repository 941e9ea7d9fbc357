"""The disk cache of compiled kernels. No other module touches Numba's cache internals.

A corrupt, stale or unwritable entry only causes a recompilation. Numba's own cache raises on such
a file, and misses changes to the functions and constants that a kernel inlines from other modules.
It also imports the whole compiler and SciPy before it reads an entry, which takes longer than a
small fit.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import parse_assembly
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

import randomnet

_DIGEST_SIZE = hashlib.sha256().digest_size


def enable_disk_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Attach a :class:`KernelCache` to the Numba ``dispatcher`` of ``function``."""
    dispatcher._cache = KernelCache(function)


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each signature and CPU: a SHA-256 digest, then the pickled machine code.

    The digest covers the machine code, the kernel's own source file, every source file of this
    package, and the versions of this package and of Numba.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._source_digest = b""
        with suppress(OSError):  # Read now: an upgrade may replace the files at run time.
            self._source_digest = _hash_package() + _hash_file(Path(function.__code__.co_filename))

    @cached_property
    def _implementation(self) -> Any:
        """Numba's serialiser and locator. Raises RuntimeError if no cache directory is writable."""
        return CompileResultCacheImpl(self._function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            content = self._get_entry_path(sig, target_context.codegen()).read_bytes()
        except OSError, RuntimeError:
            return None
        digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
        if digest != self._compute_digest(payload):
            return None
        try:
            return self._implementation.rebuild(target_context, pickle.loads(payload))
        except AttributeError, ImportError:  # The class of an argument has moved.
            return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(OSError, RuntimeError):
            if not (self._source_digest and self._implementation.check_cachable(cres)):
                return
            # Parsing bitcode is most of the load time, and only inlining needs it. Kernels are
            # never inlined, so it is replaced by a stub that declares the entry point.
            (name, kind, (machine_code, _)), *metadata = self._implementation.reduce(cres)
            stub = parse_assembly(f'@"{cres.fndesc.llvm_cpython_wrapper_name}" = global i8 0')
            payload = dumps(((name, kind, (machine_code, stub.as_bitcode())), *metadata))
            path = self._get_entry_path(sig, cres.codegen)
            path.write_bytes(self._compute_digest(payload) + payload)

    def _get_entry_path(self, signature: Any, codegen: Any) -> Path:
        closure_values = [cell.cell_contents for cell in self._function.__closure__ or ()]
        # The name of a named tuple's type does not include the order of its fields.
        types = [(str(type_), getattr(type_, "fields", ())) for type_ in signature]
        key = hashlib.sha256(repr((types, codegen.magic_tuple())).encode() + dumps(closure_values))
        name = f"{self._implementation.filename_base}.{key.hexdigest()[:16]}.nbc"
        return Path(self._implementation.locator.get_cache_path(), name)

    def _compute_digest(self, payload: bytes) -> bytes:
        versions = f"{randomnet.__version__} {numba.__version__}".encode()
        return hashlib.sha256(versions + self._source_digest + payload).digest()


@cache
def _hash_package() -> bytes:
    """Hash every module, since a kernel may inline a function or a constant from any of them."""
    digest = hashlib.sha256()
    for directory, subdirectories, names in Path(randomnet.__file__).parent.walk():
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        for name in sorted(names):
            # An editor's lock file, such as .#simd.py, may be a dangling symbolic link.
            if name.endswith(".py") and not name.startswith("."):
                digest.update(name.encode() + _hash_file(directory / name))
    return digest.digest()


def _hash_file(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
