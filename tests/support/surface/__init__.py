"""Axl's public surface, read from the code: as facts that are pinned, and as the reference pages."""
