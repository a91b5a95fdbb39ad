"""Tools behind one port (`port`), and the one gate that every call passes (`gate`).

`files/` and `commands/` are the built-in ones, which run in a `workspace`. `mcp/` and `catalogs/` bring those
from outside. `kit` puts them together for one session.
"""
