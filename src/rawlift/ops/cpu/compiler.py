"""Compiles kernels on first use and caches the machine code.

Numba keeps its cache beside the source or, in a read-only install, in the user's cache folder.
"""

import contextlib
import functools
import hashlib
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core import event

Kernel = Callable[[Any], None]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SHARED = "compiler", "jobs", "rows", "simd"  # Kernels take routines from these files and their own alone.
_SOURCES = hashlib.sha256(b"".join(Path(__file__).with_stem(name).read_bytes() for name in _SHARED))
_lock = threading.RLock()

routine = njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)
"""Marks a row routine: a function that kernels share."""
subroutine = njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)
"""Marks a routine that is so long that a copy at each call would only slow the compiler."""


class _Announcer(event.Listener):
    told = False

    def on_start(self, _: Any) -> None:
        if not self.told:
            self.told = True
            logging.getLogger("rawlift").info("Compiling the kernels for this CPU. This happens only once.")

    def on_end(self, _: Any) -> None:
        pass


_announcer = _Announcer()


def _build(function: Any, **options: Any) -> Any:
    # Numba notices changes to a function's own file only, so the cache's name covers the routines it calls.
    function.__qualname__ = f"{function.__name__}_{_SOURCES.hexdigest()[:10]}"
    dispatcher = njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher.enable_caching()
    return dispatcher


def entry(**options: Any) -> Callable[[Any], Any]:
    """Mark a function that Python calls, with the GIL released."""
    return lambda function: _build(function, nogil=True, **_OPTIONS, **options)


@functools.cache
def _compile(kernel: Kernel) -> Any:
    dispatcher, signature = _build(kernel, _nrt=False, error_model="numpy"), (types.int64,)
    with event.install_listener("numba:compile", _announcer):
        dispatcher.compile(signature)
    return dispatcher.overloads[signature]


@functools.cache
def address_of(kernel: Kernel) -> int:
    """Where the kernel's machine code starts, as a C function of one job's address."""
    with _lock:
        compiled = _compile(kernel)
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
