"""Giving memory back to the system, after trees have left it."""

import gc
import sys
from contextlib import suppress

import psutil

_SLACK_BYTES = 8 * 2**20


class Memory:
    def __init__(self) -> None:
        self._settled = 0

    def release(self, *, idle: bool) -> None:
        """`idle`: no tree is loaded, so nobody is likely to notice a pause."""
        _collect()
        if idle and gc.get_freeze_count() and _resident() > self._settled + _SLACK_BYTES:
            # What was alive as LiteLLM was imported was frozen with it, and a connection can hold a tree.
            gc.unfreeze()
            _collect()
            gc.freeze()
            self._settled = _resident()


def _collect() -> None:
    # A tree is full of cycles, and an idle daemon would not otherwise collect them.
    gc.collect()
    # The cache of attribute lookups keeps names that were made meanwhile, and one can hold on to a megabyte.
    (vars(sys).get("_clear_internal_caches") or vars(sys)["_clear_type_cache"])()
    # glibc keeps freed blocks that lie below a live one. Other C libraries have no such call.
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).malloc_trim(0)


def _resident() -> int:
    return psutil.Process().memory_info().rss
