"""Refusals. Each message says what happened and what to do next, and is shown as it is."""

from typing import ClassVar


class AxlError(Exception):
    code: ClassVar[str] = "failed"
    exit_status: ClassVar[int] = 1


class InvalidRequest(AxlError):
    code = "invalid_request"
    exit_status = 2


class NotFound(AxlError):
    """No such session, approval or message, or a name that fits several."""

    code = "not_found"
    exit_status = 2


class BadConfiguration(AxlError):
    code = "bad_configuration"
    exit_status = 2


class NeedsLogin(BadConfiguration):
    """No model is set, or its provider has no key."""

    code = "needs_login"


class NotAllowed(AxlError):
    """More than the session's authority, or delegation while it is off."""

    code = "not_allowed"
    exit_status = 2


class LimitReached(AxlError):
    code = "limit_reached"
    exit_status = 3


class Conflict(AxlError):
    """The request does not fit the present state, such as a message to a disposed session."""

    code = "conflict"


class StorageFailed(AxlError):
    code = "storage_failed"


class Halted(StorageFailed):
    """A log could not be written, so its tree stands still. No other `StorageFailed` halts one."""


class Damaged(AxlError):
    """Stored bytes do not match their hash."""

    code = "damaged"


class Unsupported(AxlError):
    """A capability that this connection was not granted."""

    code = "unsupported"
    exit_status = 2


class Unauthorized(AxlError):
    """A gateway or a host refused the credentials. Clients do not try them again."""

    code = "unauthorized"
    exit_status = 2


class VersionMismatch(AxlError):
    code = "version_mismatch"
    exit_status = 2


class Disconnected(AxlError):
    code = "disconnected"


class DaemonStopping(Disconnected):
    """The daemon was told to stop. Clients neither reconnect nor launch another."""

    code = "daemon_stopping"


def error_for(code: str, message: str) -> AxlError:
    kinds: list[type[AxlError]] = [AxlError]
    for kind in kinds:
        if kind.code == code:
            return kind(message)
        kinds.extend(kind.__subclasses__())
    return AxlError(message)
