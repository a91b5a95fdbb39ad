"""Tools behind one port (`port`), and the one gate that every call passes (`gate`)."""
