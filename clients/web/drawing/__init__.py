"""The projection as elements. Nothing here awaits, or knows of a browser."""
