"""The entry point: the standby process runs the command, or else this one does."""

from .standby.handover import hand_over


def main() -> int:
    try:
        status = hand_over()
    except KeyboardInterrupt:
        return 130
    if status is not None:
        return status
    from .running import run_alone

    return run_alone()
