"""What programs rely on. `scripts/generate` records additions, and nothing clears a removal."""

import json
import typing

import pytest
from mcp.server.mcpserver import MCPServer
from pydantic import TypeAdapter

from axl import sdk
from axl.agents.tools.mcp import entries
from axl.clients.cli.running import BROKEN_PIPE
from axl.clients.mcp import server
from axl.clients.remote.tokens import Tokens
from axl.clients.testkit import plugin
from axl.clients.tui.commands import COMMANDS
from axl.clients.tui.keys import DEFAULTS
from axl.clients.web.app import build_app
from axl.clients.web.gateway import Gateway
from axl.protocol.host import HostRequest, HostStatus
from axl.protocol.settings import CatalogSetting, Settings
from support.surface import commands, python, tools
from support.surface.pins import ROOT, hold, pin
from support.surface.shapes import of_schema, reachable


def of_model(subject, model, *, given):
    schema = TypeAdapter(model).json_schema()
    return of_schema(subject, schema, given=given, definitions=schema.get("$defs", {}))


def test_the_sdk_and_the_test_kit():
    class Parser:
        def getgroup(self, *_):
            return self

        def addoption(self, name, *_, choices=("a value",), **more):
            choices = ["nothing"] if "action" in more else choices
            facts.extend(f"pytest {name}: takes {choice}" for choice in choices)

        addini = addoption

    facts = [f"pytest {name}: is a fixture" for name in vars(plugin) if name.startswith("axl_")]
    plugin.pytest_addoption(Parser())
    pin("python", [*facts, *python.facts()])


def test_commands_and_their_options():
    pin("commands", commands.facts())


def test_exit_statuses():
    def status(ending, reason=None):
        result = sdk.content.Result(run=1, status=ending, reason=reason)
        rest = {"id": "a", "name": "root", "depth": 0, "model": None, "usage": {}}
        return sdk.reports.Outcome.of(sdk.reports.Node(status=ending, result=result, **rest)).exit_status

    facts = [f"{ending}: {status(ending)}" for ending in ("completed", "failed", "aborted")]
    facts += [f"failed for {why}: {status('failed', why)}" for why in typing.get_args(sdk.content.Reason)]
    pin("statuses", [*facts, f"a closed pipe: {BROKEN_PIPE}"])


async def test_the_tools_of_models_and_of_the_mcp_gateway(tmp_path, monkeypatch):
    schemas = tools.schemas()

    async def only_list(gateway):
        schemas.update({f"axl mcp {tool.name}": tool.input_schema for tool in await gateway.list_tools()})

    monkeypatch.setattr(MCPServer, "run_stdio_async", only_list)
    await server.serve(None, sdk.Options(), "axl")
    pin("tools", [fact for name, schema in schemas.items() for fact in of_schema(name, schema, given=True)])


def test_settings_keys_and_slash_commands():
    facts = [*of_model("config", Settings, given=True)]
    facts += of_model("config.catalogs.*", CatalogSetting, given=True)
    facts += of_model("config.mcp_servers.*", entries._Written, given=True)
    facts += [
        f"keys.{action}: has {key}" for action, (keys, _) in DEFAULTS.items() for key in keys.split(",")
    ]
    pin("settings", [*facts, *(f"/{name}: is a command" for each in COMMANDS for name in each.names)])


def test_web_routes(tmp_path):
    home = sdk.Home(tmp_path)
    app = build_app(Gateway(home, Tokens(home), sdk.unix_socket(home), sdk.Caller(cwd="/"), sdk.Options()))
    ways = [(each, getattr(each, "methods", None) or [type(each).__name__]) for each in app.routes]
    pin("routes", [f"{route.path or '/'}: {way}" for route, methods in ways for way in methods])


def test_the_wire_and_host_control():
    schema = json.loads((ROOT / "docs/protocol.schema.json").read_bytes())
    defined = schema["$defs"]
    sent = reachable({"$ref": "/ClientFrame"}, defined)
    facts = [schema["title"], *of_model("host request", HostRequest, given=True)]
    facts += of_model("host status", HostStatus, given=False)
    facts += [fact for name, each in defined.items() for fact in of_schema(name, each, given=name in sent)]
    pin("wire", facts)


@pytest.mark.parametrize(
    ("after", "compatible"),
    [
        ({"properties": {"a": {"type": "string", "maxLength": 9}, "b": {"type": "string"}}}, True),
        ({"properties": {"a": {"type": "string", "maxLength": 10}}, "required": ["a"]}, True),
        ({"properties": {"a": {"type": "string", "maxLength": 8}}, "required": ["a"]}, False),
        ({"properties": {"a": {"type": "string", "maxLength": 9}, "b": {}}, "required": ["a", "b"]}, False),
        ({"properties": {"a": {"type": "integer", "maxLength": 9}}, "required": ["a"]}, False),
        ({"properties": {"b": {"type": "string", "maxLength": 9}}}, False),
    ],
)
def test_recording_takes_an_addition_and_never_a_break(tmp_path, after, compatible):
    before = {"properties": {"a": {"type": "string", "maxLength": 9}}, "required": ["a"]}
    path, facts = tmp_path / "pins.txt", list(of_schema("x", after, given=True))
    path.write_text(text := "\n".join(of_schema("x", before, given=True)))
    with pytest.raises(AssertionError, match="These are new" if compatible else "no longer hold"):
        hold(path, facts, record=False)
    if compatible:
        hold(path, facts, record=True)
        hold(path, facts, record=False)
    else:
        with pytest.raises(AssertionError, match="no longer hold"):
            hold(path, facts, record=True)
        assert path.read_text() == text
