"""What a family of models needs in a request, by its name and on whatever route it is reached."""

import re
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Profile:
    claude: bool = False
    """It caches only where a request is marked, and takes back only thinking that it has signed."""
    thinking: Literal["budget", "adaptive"] = "budget"
    """How the Messages API is asked for thinking."""
    thinks_unasked: bool = False
    hides_reasoning: bool = False
    """Only the Responses API gives its reasoning, encrypted, and takes it back."""
    breakpoints: bool = False
    """On the Responses API it caches a request up to its end, and a shorter prefix only where marked."""
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """What chat completions call its output limit."""
    needs_reasoning: bool = False
    """It refuses a call in the history that has no reasoning field beside it, be it an empty one."""
    image_edge: int = 2048
    """The longest side of an image that it takes as it is, in pixels."""
    many_images_edge: int = 2048
    """The same, in a request with more than 20."""
    patches: bool = False
    """It is trained on `apply_patch`. Other models do much worse with that than with `edit`."""


_CLAUDE = Profile(claude=True, image_edge=1568, many_images_edge=1568)
_SHARP_CLAUDE = replace(_CLAUDE, thinking="adaptive", image_edge=2576, many_images_edge=2000)
_GPT = Profile(thinks_unasked=True, hides_reasoning=True, limit_field="max_completion_tokens", patches=True)
# The first match counts. Dots in a name are read as dashes.
_FAMILIES = (
    (r"claude-[a-z]+-([5-9]|latest|preview)\b", replace(_SHARP_CLAUDE, thinks_unasked=True)),
    (r"claude-[a-z]+-4-[7-9]\b", _SHARP_CLAUDE),
    (r"claude-[a-z]+-4-6\b", replace(_CLAUDE, thinking="adaptive")),
    (r"claude", _CLAUDE),
    (r"/gpt-[5-9].*-chat", Profile(limit_field="max_completion_tokens")),
    (r"/gpt-(5-[6-9]\b|[6-9])", replace(_GPT, breakpoints=True)),
    (r"/(gpt-[5-9]|o\d\b|codex)", _GPT),
    (r"/gpt-4-1\b", Profile(patches=True)),
    (r"gemini-(2-5|[3-9]|[a-z-]+-latest)", Profile(thinks_unasked=True)),
    (r"deepseek|kimi", Profile(needs_reasoning=True)),
)


def profile_of(model: str) -> Profile:
    name = model.lower().replace(".", "-")
    if "claude" not in name:
        # A gateway's alias often has only the family's name.
        name = re.sub(r"(?<![a-z])(sonnet|opus|haiku|fable|mythos)(?![a-z])", r"claude-\1", name)
    return next((profile for pattern, profile in _FAMILIES if re.search(pattern, name)), Profile())
