"""Giving memory back to the system."""

import gc
import sys
from contextlib import suppress


def release_memory() -> None:
    # A tree is full of cycles, and an idle daemon would not otherwise collect them.
    gc.collect()
    # The cache of attribute lookups keeps names that were made meanwhile, and one can hold on to a megabyte.
    (vars(sys).get("_clear_internal_caches") or vars(sys)["_clear_type_cache"])()
    # glibc keeps freed blocks that lie below a live one. Other C libraries have no such call.
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)
