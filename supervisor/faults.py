"""What to say of a fault of Axl's own. An upgrade under a running daemon is the likeliest cause."""

import os
import sys
import time

UPGRADED = "Axl was upgraded after its daemon started. Run `axl daemon restart`."
_LOADED_AT = time.time_ns()


def describe(error: BaseException) -> str:
    advice = UPGRADED if upgraded() else "See daemon.log in AXL_HOME."
    return f"A fault in Axl ({type(error).__name__}). {advice}"


def upgraded() -> bool:
    """Whether a file that this process has loaded is changed or gone. It imports nothing: that could fail."""
    own = [module.__file__ for name, module in list(sys.modules.items()) if name.startswith("axl.")]
    try:
        return any(os.stat(name).st_ctime_ns > _LOADED_AT for name in own if name)
    except OSError:
        return True
