"""Giving memory back to the system."""

import gc
from contextlib import suppress


def release_memory() -> None:
    # A tree is full of cycles, and an idle daemon would not otherwise collect them.
    gc.collect()
    # glibc keeps freed blocks that lie below a live one. Other C libraries have no such call.
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)
