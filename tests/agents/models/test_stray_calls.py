"""A call that a server passes on as text is no answer, but an answer may talk about such calls."""

import pytest

from axl.agents.models.errors import ToolsRefused
from axl.agents.models.stray_calls import holds_call
from axl.protocol.content import Text
from support.models import Heard

CALL = '{"name": "read", "arguments": {"path": "a"}}'


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"Let me look.\n<tool_call>{CALL}</tool_call>",
        f"Let me look. <tool_call>{CALL}</tool_call> Then I will fix it.",
        f"<think>Hm.</think><tool_call>{CALL}",
        '<tool_call>{"arguments": {"path": "a"}, "name": "read"}</tool_call>',
        f"```xml\n<tool_call>{CALL}</tool_call>\n```",
        "<tool_call>read\n<arg_key>path</arg_key><arg_value>a</arg_value></tool_call>",
        "<function=read>\n<parameter=path>a</parameter>\n</function>",
        '<minimax:tool_call>\n<invoke name="read">\n<parameter name="path">a</parameter></invoke>',
        '<｜DSML｜function_calls>\n<｜DSML｜invoke name="read">',
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read\n```json\n{}\n```",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{}",
        '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path": "a"}',
        '<|tool_call>call:read{path:"a"}<tool_call|>',
        f"<|python_tag|>{CALL}",
        f"<TOOLCALL>[{CALL}]</TOOLCALL>",
        f"[TOOL_CALLS][{CALL}]",
        'Looking.[TOOL_CALLS]read[ARGS]{"path": "a"}',
        f"```json\n{CALL}\n```",
        f"<think>Hm.</think>\n{CALL}\n{CALL}",
        '{"type": "function", "name": "read", "parameters": {"path": "a"}}',
        '{"arguments": {"path": "a"}, "name": "read"}',
        f'{{"tool_calls": [{{"id": "1", "function": {CALL}}}]}}',
        '{"name": "read", "arguments": "{\\"path\\": \\"a\\"}"}',
        '[read(path="a")]',
        '```tool_code\nread(path="a")\n```',
    ],
)
def test_each_familys_markup_is_known(text):
    assert holds_call(text, ["write", "read"])
    assert not holds_call(text, ["write"])


@pytest.mark.parametrize(
    "text",
    [
        f"Qwen writes a call like this:\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"Qwen writes `<tool_call>{CALL}</tool_call>` for that.",
        f"The fixture holds:\n```json\n{CALL}\n```",
        "The parser strips <tool_call> tags before read sees them.",
        "Both <tool_call> and <function> read well.",
        "It prints <function read at 0x7f>.",
        "See [tools](read.md), and [function calls] read there.",
        '{"name": "read", "lines": 5}',
        '{"name": "reader", "arguments": {}}',
        '[{"name": "read", "parameters": ["path"]}, {"name": "close", "parameters": []}]',
        '```json\n{"name": "read", "description": "Reads.", "parameters": {"type": "object"}}\n```',
        'read(path="a") returns its text.',
        "<tool_call>" * 20_000,
    ],
    ids=lambda text: text[:30],
)
def test_an_answer_may_talk_about_calls(text):
    assert not holds_call(text, ["read"])


async def test_it_is_asked_again_and_then_for_decisions(ask, provider):
    decision = {"text": '{"type": "tool_call", "tool": "read", "arguments": {"path": "a"}}'}
    provider.script({"root": lambda request: {"text": f"<tool_call>{CALL}"} if request.tools else decision})
    (part,) = (await ask("openai", heard=(heard := Heard()))).parts
    assert (part.name, heard.said, len(heard.losses)) == ("read", "", 2)
    with pytest.raises(ToolsRefused, match="as text"):
        await ask("openai", tool_calling="native")
    provider.script({"root": [{"text": CALL}]})
    assert (await ask("openai", tools=())).parts == (Text(text=CALL),)
