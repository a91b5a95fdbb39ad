"""Tool calls that a server has failed to parse, and so passes on as text."""

import re
from collections.abc import Iterable

# What opens a call in the markup of Hermes, Qwen, GLM, Mistral, Llama, DeepSeek, Kimi, Gemma and gpt-oss.
_OPENING = (
    r"(?i:<[^\s<>]{0,20}(tool.?call|function.?call|tool_use|python_tag)[^\s<>]{0,20}>|\[TOOL_CALLS\]"
    r"|<function=|<[^\s<>]{0,20}invoke name=|<\|channel\|>\w+ to=)"
)
# An object, or one in a string. A list or a schema there describes a function, and does not call it.
_ARGUMENTS = r'"(arguments|parameters)":\s*"?\{(?!\s*"type":\s*"object")'
_LONGEST = 100_000


def holds_call(text: str, tools: Iterable[str]) -> bool:
    """Whether `text` calls one of `tools`. A code span only quotes, unless it is all that there is."""
    text = text.rpartition("</think>")[2].strip()[:_LONGEST]
    if fenced := re.fullmatch(r"(?s)```\w*\s((?:(?!```).)*)```", text):
        text = fenced[1].strip()
    text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text).strip()
    name = f"({'|'.join(map(re.escape, tools))})"
    in_markup = re.search(
        rf'{_OPENING}\s*["\[]?(functions\.|call:|function<[^<>]+>)?{name}(?![\w-]| \w)', text
    )
    as_python = re.fullmatch(rf"(?s)\[?{name}\(\w+=.*\)\]?", text)
    as_json = re.search(rf'"name":\s*"{name}"', text) and (
        (re.search(rf"{_OPENING}\s*[\[{{]", text) and re.search(r'"(arguments|parameters)":', text))
        or (re.search(r"(?m)^[\[{]", text) and text.endswith(("}", "]")) and re.search(_ARGUMENTS, text))
    )
    return bool(in_markup or as_python or as_json)
