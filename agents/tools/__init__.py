"""Tools, and the one gate that every call passes.

`tool` defines a tool and a call's environment, `registry` lists the built-in tools in `builtin/`, and `gate`
judges and runs a call, with the user's `hooks` around it. `results` bounds what it returns. `kit` holds one
session's tools. `sandbox/` and `files/` do the built-in tools' work.
`mcp/` and `catalogs/` bring tools from outside.
"""
