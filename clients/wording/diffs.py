"""A unified diff as lines to draw."""

import re

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")


def diff_lines(patch: str) -> list[tuple[str, int, str]]:
    """Sign, line number and text. Hunks are counted out, since content can look like a header."""
    lines: list[tuple[str, int, str]] = []
    old = new = old_left = new_left = 0
    for line in patch.removesuffix("\n").split("\n"):
        if line.startswith("\\"):
            continue
        if old_left > 0 or new_left > 0:
            sign = line[:1] if line[:1] in ("+", "-") else " "
            lines.append((sign, old if sign == "-" else new, line[1:]))
            if sign != "+":
                old, old_left = old + 1, old_left - 1
            if sign != "-":
                new, new_left = new + 1, new_left - 1
        elif found := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in found.groups())
            if lines and lines[-1][0] != "file":
                lines.append(("gap", 0, ""))
        elif line.startswith(("--- ", "+++ ")):
            name = ("file", 0, re.sub("^[ab]/", "", line[4:]))
            if name[2] != "/dev/null" and lines[-1:] != [name]:
                lines.append(name)
        elif line and not line.startswith(("diff --git ", "index ")):
            lines.append((" ", 0, line))
    return lines


def diff_counts(patch: str) -> tuple[int, int]:
    signs = [sign for sign, _, _ in diff_lines(patch)]
    return signs.count("+"), signs.count("-")
