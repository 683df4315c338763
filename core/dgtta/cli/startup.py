"""Tuning that suits a process of our own, and that the library must not impose on its callers."""

import atexit
import ctypes
import gc
import io
import os
import platform
import sys
from typing import NoReturn

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4  # from malloc.h


def tune_process() -> None:
    # With huge pages for its tensors, torch spends far less time on page faults. It reads this once.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    _reuse_freed_memory()
    # Importing torch makes a million lasting objects. Searching them for cycles takes half a second.
    gc.set_threshold(100_000)
    # A file's name must not end a run because the console's encoding lacks one of its letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # nibabel imports pydicom wherever it can, for a header extension that we never read. That doubles its start-up.
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import nibabel  # noqa: F401
        finally:
            del sys.modules["pydicom"]


def leave(status: int) -> NoReturn:
    """End the process without taking torch's modules apart object by object, which takes half a second."""
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(status)


def _reuse_freed_memory() -> None:
    """glibc would hand each freed tensor back to the system, which must then clear the pages of the next one."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 2**30), (_M_TOP_PAD, 2**26)):
            ctypes.CDLL(None).mallopt(option, value)
