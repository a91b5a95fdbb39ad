import pytest
from mcp_types import CallToolResult, TextContent

from axl.agents.tools.mcp.content import tool_reply
from axl.agents.tools.mcp.entries import from_table
from axl.agents.tools.mcp.prompts import Prompt
from axl.agents.tools.mcp.schemas import portable

NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": [{}]}, {"type": "array", "items": {"anyOf": [{}]}}),
        ({"type": "string", "required": True}, {"type": "string"}),
        ({"type": "String", "description": "A name."}, {"description": "A name."}),
        ({"type": "string", "pattern": "^a"}, {"type": "string", "pattern": "^a"}),
        ({"$ref": "#/$defs/Node"}, {"type": "object", "properties": {"next": {"type": "object"}}}),
    ],
)
def test_a_schema_is_made_portable(given, sent):
    made = portable({"properties": {"a": given}, "$defs": {"Node": NODE}})
    assert made.schema == {"type": "object", "properties": {"a": sent}}


def test_an_argument_that_is_required_but_not_described_is_offered():
    made = portable({"properties": {"a": {}}, "required": ["a", "b", "$top"]})
    assert list(made.schema["properties"]) == made.schema["required"] == ["a", "b", "top"]
    assert made.names == {"top": "$top"}


@pytest.mark.parametrize(
    ("text", "data", "added"),
    [
        ('{"a": 1}', {"a": 1}, False),
        ("Hello", {"result": "Hello"}, False),
        ('{"a": 1}\n{"a": 2}', {"result": [{"a": 1}, {"a": 2}]}, False),
        ("2 rows", {"result": [1, 2]}, True),
    ],
)
def test_structured_content_is_shown_once(text, data, added):
    result = CallToolResult(content=[TextContent(type="text", text=text)], structured_content=data)
    assert (tool_reply(result).text != text) == added


@pytest.mark.parametrize(
    ("typed", "filled"),
    [
        ("7", {"id": "7"}),
        ("7 it's slow", {"id": "7", "why": "it's slow"}),
        ('why="a b" 7', {"id": "7", "why": "a b"}),
    ],
)
def test_a_prompt_takes_its_arguments_by_place_or_by_name(typed, filled):
    assert Prompt("s", "p", "", ("id", "why"), ("id",)).filled(typed) == filled


def test_another_tools_oauth_keys_are_applied_or_named(tmp_path):
    oauth, warnings = {"clientId": "${ID}", "scope": "read write", "redirectUri": "x"}, []
    servers = {
        "a": {"url": "https://a.example", "oauth": oauth},
        "b": {"url": "https://b.example", "oauth": False},
    }
    a, b = from_table(servers, "file", tmp_path, {"ID": "mine"}, warnings).values()
    assert (a.oauth.client_id, a.oauth.scopes, b.oauth) == ("mine", ("read", "write"), None)
    assert warnings == ["Not applied, from file: oauth.redirectUri of the MCP server a."]


def test_each_branch_of_a_union_of_arguments_is_still_offered():
    branches = [{"properties": {"do": {"const": verb}, "id": {"type": "string"}}} for verb in ("add", "drop")]
    assert portable({"oneOf": branches}).schema["properties"] == {
        "do": {"anyOf": [{"const": "add"}, {"const": "drop"}]},
        "id": {"type": "string"},
    }
