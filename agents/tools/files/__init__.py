"""The tools on files: `read` (`reading`), `write` and `edit` (`editing`), `grep` and `find` (`search`)."""
