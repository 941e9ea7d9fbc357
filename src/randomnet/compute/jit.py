"""The decorators that compile kernels, and their Numba options."""

from collections.abc import Callable
from typing import Any

import numba

from randomnet.compute.kernel_cache import enable_disk_cache

_JIT_OPTIONS = {
    "nogil": True,
    # A series' result must not depend on its batch, so only a ``reduction`` may reassociate.
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Kernels allocate nothing. Without Numba's runtime they load faster and count no references.
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only Python calls, and cache its machine code on disk."""
    dispatcher: Callable[..., Any] = numba.njit(**_JIT_OPTIONS)(function)
    enable_disk_cache(dispatcher, function)
    return dispatcher


def subkernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that only kernels call. It is always inlined."""
    inline_options = {"no_cpython_wrapper": True, "forceinline": True}
    dispatcher: Callable[..., Any] = numba.njit(**_JIT_OPTIONS | inline_options | options)(function)
    return dispatcher


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a subkernel that sums along one series, and may reassociate the sum to vectorise."""
    return subkernel(function, fastmath={"contract", "reassoc"})
