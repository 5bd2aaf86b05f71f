"""Compiles the packing loops with Numba. A build ships them compiled; otherwise their first use compiles them.

Kernels never allocate: callers hand them every array, which spares them reference counting. They use only
+, -, *, / and square roots, which IEEE 754 fixes to the bit, so every machine reaches the same plan.
"""

import hashlib
import os
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

os.environ["NUMBA_CPU_NAME"] = "generic"  # So that what one machine compiled runs on any of its architecture.

import numba
import platformdirs
from numba.core import caching

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
# Numba notices a change only in a kernel's own file, not in those it calls into, so each version gets a folder.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_TARGET = f"{numba.__version__} {sys.implementation.cache_tag} {sys.platform} {platform.machine()}"
_VERSION = hashlib.sha256(_SOURCES + _TARGET.encode()).hexdigest()[:16]
SHIPPED = Path(__file__).with_name("compiled") / _VERSION


def folder() -> Path:
    """Where the compiled kernels are, or will be."""
    if SHIPPED.is_dir():
        return SHIPPED
    return Path(os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace"), "kernels", _VERSION)


class _Locator(caching.InTreeCacheLocator):
    """Numba's own pass over a folder that they cannot write to, as an image's is."""

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> _Locator:
        return cls(py_func, py_file)

    def get_cache_path(self) -> str:
        return str(folder())


class _Cache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):  # noqa: N801
        _locator_classes = [_Locator]  # noqa: RUF012

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all of its compiler, which takes a quarter of a small `plan`."""
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def inner[F: Callable[..., Any]](function: F) -> F:
    """For a function that only other kernels call."""
    return cast(F, numba.njit(function, **_INNER_OPTIONS))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """For a function that Python calls."""
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
    dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(F, dispatcher)
