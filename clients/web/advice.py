"""Fits the daemon's advice, which names commands and flags, to a page, which has neither."""

import re

_ON_A_PAGE = (
    (r"`axl (login|trust|doctor|approvals|permissions|undo|redo|gc)`", r"/\1"),
    (r"`axl (resume|merge|diff|interrupt|dispose) (\w+)`", r"/\1 \2"),
    (r", or try `axl demo`", ""),
    (r"\b(?:pass|use) --model\b", "use /model"),
    (r"\bwith --model\b", "with /model"),
    (r"Name one with --cwd\.", "Name another."),
    (r"continue with --cwd\.", "start a session in another folder."),
    (r"Give `axl` the flag `--subagent-panes headless` or `tmux`\.", "/spawn starts a child all the same."),
    (r" --cwd names another folder\.", ""),
    (r"until a prompt turns it on with --subagent-panes", "until /spawn starts a child"),
    (r"--yes and --allow do not come", "Permissions do not come"),
    (r"\braise it with (--[a-z-]+)", r"restart `axl web` with \1"),
    (r"\bunless you pass (`--[a-z -]+`)", r"unless `axl web` is started with \1"),
    (r"\brun again with (--[a-z-]+)", r"restart `axl web` with \1"),
)


def for_page(sentence: str) -> str:
    for pattern, replacement in _ON_A_PAGE:
        sentence = re.sub(pattern, replacement, sentence)
    return sentence
