"""The entry point: the standby process runs the command, or else this one does."""

from .standby.handover import hand_over


def main() -> int:
    try:
        if (status := hand_over()) is not None:
            return status
        from .running import run_alone

        return run_alone()
    except KeyboardInterrupt:
        return 130
