"""The tools on files: `read` (`reading`), `write` and `edit` (`editing`), `grep` and `find` (`search`).

They reach files through `disk` and `ripgrep`. `completion` finds the names that a person types after `@`.
"""
