"""These now live in `protocol.durable`."""

from ..protocol.durable import replace_file, sync_folder, write_all

__all__ = ["replace_file", "sync_folder", "write_all"]
