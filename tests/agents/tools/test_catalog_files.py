import json
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from axl.agents.tools.catalogs.client import SHOWN_CHARACTERS, reduced, send
from axl.agents.tools.catalogs.loading import read_catalog, tools_of
from axl.agents.tools.catalogs.request import build, credentials
from axl.agents.tools.mcp.entries import from_file
from axl.agents.tools.outside import CallInputs
from axl.agents.tools.routes import proxy_for
from axl.clients.cli.operands import arguments_of
from axl.policies.redaction import Redactor
from axl.protocol.errors import BadConfiguration, InvalidRequest
from axl.protocol.reports import ToolInfo
from axl.protocol.settings import CatalogSetting
from support.sites import Site, certificate

OWN = """\
version: 1
base_url: https://api.example/v1/
operations:
  - {noun: lamps, verb: on, method: post, path: "/lamps/{id}/on"}
  - noun: lamps
    verb: list
    method: GET
    path: /lamps
    parameters:
      country: {enum: [no, se]}
      limit: integer
"""
OPENAPI = """\
openapi: 3.0.3
servers: [{url: "https://{zone}.example/v2", variables: {zone: {default: eu}}}]
paths:
  /pets:
    get:
      operationId: listPets
      tags: [pets]
      parameters:
        - {name: "filter[kind]", in: query, explode: false, schema: {type: array, items: {type: string}}}
      responses: {200: {description: Fine}}
    post:
      x-axl-risk: billing
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
  /pets/{name}:
    parameters: [{name: name, in: path, schema: {type: string}}]
    delete: {}
    put:
      requestBody:
        content: {application/x-www-form-urlencoded: {schema: {$ref: "#/components/schemas/Pet"}}}
    patch:
      requestBody: {$ref: "other.yaml#/Body"}
components:
  securitySchemes:
    key: {type: apiKey, in: query, name: key}
  schemas:
    Named: {type: object, required: [name], properties: {name: {type: string}, id: {readOnly: true}}}
    Pet:
      allOf:
        - $ref: "#/components/schemas/Named"
        - properties: {mother: {$ref: "#/components/schemas/Pet"}, age: {type: integer, nullable: true}}
"""


def read(text, file="home.yaml", **setting):
    data = text if isinstance(text, bytes) else text.encode()
    return read_catalog(Path(file), data, None, CatalogSetting(file=file, **setting) if setting else None)


def risks(catalog):
    return {f"{each.noun} {each.verb}": each.risk for each in catalog.operations}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_catalog_reads_as_it_was_meant_however_it_was_saved(encoding):
    catalog = read(OWN.replace("\n", "\r\n").encode(encoding))
    assert (catalog.name, risks(catalog)) == ("home", {"lamps on": "write", "lamps list": "read"})
    assert catalog.operations[1].schema["properties"]["country"]["enum"] == ["no", "se"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("method: GET", "method: FETCH", "home.yaml:7: method"),
        ("method: GET", "method: GET\n    rsik: billing", "home.yaml:8: unknown key `rsik`"),
        ("path: /lamps\n", "path: /../admin\n", "home.yaml:5: `path` must"),
        ("verb: list", "verb: on", "home.yaml:5: `lamps on` is listed twice"),
    ],
)
def test_a_broken_operation_is_named_by_its_line_and_the_others_load(old, new, said):
    catalog = read(OWN.replace(old, new))
    assert said in catalog.warnings[0] and list(risks(catalog)) == ["lamps on"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (OWN.replace("    verb: list", "\tverb: list"), "home.yaml:6: not valid YAML.*not tabs"),
        (OWN.replace("version: 1", "version: 2"), "home.yaml:1: version"),
        (OWN.replace("https:", "file:"), "home.yaml:2: it needs a `base_url`"),
        ("swagger: '2.0'", "only OpenAPI 3"),
        ("", "home.yaml:1: it must be a mapping"),
    ],
)
def test_a_broken_catalog_is_named_by_its_line(text, said):
    with pytest.raises(BadConfiguration, match=said):
        read(text)


def test_an_openapi_document_becomes_operations():
    catalog = read(OPENAPI, "zoo.openapi.yaml")
    assert risks(catalog) == {
        "pets list": "read",
        "pets create": "billing",
        "pets replace": "write",
        "pets delete": "destructive",
    }
    assert "zoo.openapi.yaml:21: $ref other.yaml#/Body is in another file" in catalog.warnings[0]
    listing, create, replace, _ = catalog.operations
    assert list(create.parameters) == ["name", "mother", "age"] and create.schema["required"] == ["name"]
    assert credentials(catalog, {"ZOO_API_TOKEN": "secret"}).query == {"key": "secret"}
    url = build(catalog, listing, {"filter_kind": ["cat", "dog"]}, {}).url
    assert unquote(url) == "https://eu.example/v2/pets?filter[kind]=cat,dog"
    form = build(catalog, replace, {"name": "Rex", "body_name": "Max", "mother": {"name": "Bo"}}, {})
    assert form.url.endswith("/pets/Rex") and unquote(form.body) == "name=Max&mother[name]=Bo"


async def test_only_an_operation_that_asks_for_security_needs_the_credential():
    secured = OPENAPI.replace("delete: {}", "delete: {security: [{key: []}]}")
    listing, *_, delete = tools_of(read(secured), {})
    assert (await listing.prepare(SimpleNamespace(children=None), {})).risk == "read"
    with pytest.raises(BadConfiguration, match="Set HOME_API_TOKEN"):
        await delete.prepare(SimpleNamespace(children=None), {"name": "Rex"})


def test_the_settings_choose_operations_and_correct_their_risks():
    chosen = read(OPENAPI, only=["pets list", "* replace"], risks={"pets re*": "destructive"})
    assert risks(chosen) == {"pets list": "read", "pets replace": "destructive"}
    with pytest.raises(BadConfiguration, match="pet replace"):
        read(OPENAPI, risks={"pet replace": "destructive"})


@given(st.text("a./\\%2eEfF5?#;:@ \n", max_size=8))
@example("..")
@example("%2e%2e")
@example("a%252fb")
@example("..;x")
def test_a_path_argument_is_refused_or_stays_one_step(value):
    catalog = read(OWN)
    try:
        url = build(catalog, catalog.operations[0], {"id": value}, {}).url
    except InvalidRequest:
        assert not value.isalnum()
        return
    step = url.removeprefix("https://api.example/v1/lamps/").removesuffix("/on")
    assert unquote(step) == value and not set(step) & set("/?#")
    twice = unquote(unquote(step))
    assert "/" not in twice and twice.partition(";")[0] not in ("", ".", "..")


@pytest.mark.parametrize("arguments", [{"limit": "ten"}, {"country": "fi"}, {"url": "/other"}])
async def test_arguments_outside_the_schema_are_refused(arguments):
    listing = tools_of(read(OWN), {})[1]
    with pytest.raises(InvalidRequest, match="It takes: country, limit"):
        await listing.prepare(SimpleNamespace(children=None), arguments)
    assert (
        await listing.prepare(SimpleNamespace(children=None), {"limit": 3, "country": None})
    ).detail.endswith("/lamps?limit=3")


@pytest.mark.parametrize(
    "data",
    ["x" * 99_000, [[["x" * 900] * 30] * 30], {str(n): "y" * 500 for n in range(900)}, {"k" * 99_000: 1}],
    ids=["text", "nested", "wide", "one key"],
)
def test_any_large_reply_is_bounded_and_says_so(data):
    text = reduced(data, (), str)
    assert len(text) < SHOWN_CHARACTERS + 200 and "…" in text


def test_a_cut_leaves_no_half_of_a_secret():
    data = ["x" * 1990 + "halves-of-a-secret"] * 7 + ["x" * 3000]
    assert "halves" not in reduced(data, (), Redactor({"SOME_TOKEN": "halves-of-a-secret"}))


def test_a_proxy_is_the_callers_and_never_for_this_machine():
    env = {"HTTPS_PROXY": "proxy.example:3128", "no_proxy": ".inside.example"}
    urls = ("https://api.example", "https://a.inside.example", "https://localhost:1", "http://api.example")
    assert [proxy_for(url, env) for url in urls] == ["http://proxy.example:3128", None, None, None]


def test_words_on_a_command_line_take_the_types_of_the_schema():
    properties = {"id": {"type": "string"}, "page_size": {"type": "integer"}}
    properties["tags"] = {"type": "array", "items": {"type": "integer"}}
    about = {"name": "t", "risk": "read", "source": "", "description": "(read: GET /things/{id})"}
    tool = ToolInfo(parameters={"properties": properties, "required": ["id"]}, **about)
    words = ["007", "--page-size", "5", "--tags", "1", "tags=2"]
    assert arguments_of(tool, words) == {"id": "007", "page_size": 5, "tags": [1, 2]}
    for words, said in (
        [[], "needs --id"],
        [["a", "b"], "too many"],
        [["--size", "1"], "no argument 'size'"],
    ):
        with pytest.raises(InvalidRequest, match=said):
            arguments_of(tool, words)


def servers(text, **env):
    warnings = []
    return from_file(Path("/p/.mcp.json"), text.encode(), env, warnings), warnings


@pytest.mark.parametrize("shape", ['{"mcpServers": %s}', '{"inputs": [], // mine\n"servers": %s,}', "%s"])
def test_each_shape_of_mcp_json_gives_the_same_servers(shape):
    entries = {
        "a": {"command": "run", "args": ["${workspaceFolder}", 8080, "${PORT:-1}"], "autoApprove": []},
        "b": {"url": "https://${env:HOST}/mcp", "timeout": 60_000},
        "c": {"command": "off", "disabled": True},
    }
    found, warnings = servers(shape % json.dumps(entries), HOST="b.example")
    assert (found["a"].transport, found["a"].args) == ("stdio", ("/p", "8080", "1"))
    assert (found["b"].transport, found["b"].target, found["b"].timeout) == (
        "http",
        "https://b.example/mcp",
        60,
    )
    assert found["c"] is None and not warnings


def test_a_broken_server_is_named_by_its_line_and_the_others_load():
    found, warnings = servers(
        '{\n"a": {"url": "${NOWHERE}"},\n"b": {"command": "b"},\n"c": {\n"type": "ws"}}'
    )
    assert list(found) == ["b"]
    assert (
        ".mcp.json:2: the variable NOWHERE is not set" in warnings[0] and ".mcp.json:5: type" in warnings[1]
    )
    assert ".mcp.json:2: not valid JSON" in servers('{"a": {}\n"b": {}}')[1][0]


def test_a_bound_in_quotes_holds_as_a_number():
    schema = "{type: integer, minimum: '-1.5', maximum: '10'}"
    operation = f"{{get: {{parameters: [{{name: size, in: query, schema: {schema}}}]}}}}"
    [found] = read(
        f"openapi: 3.0.0\nservers: [{{url: 'http://localhost'}}]\npaths: {{/pets: {operation}}}"
    ).operations
    assert found.schema["properties"]["size"] == {"type": "integer", "minimum": -1.5, "maximum": 10}


async def test_a_proxy_that_speaks_tls_is_checked_by_the_callers_certificates(tmp_path):
    catalog, trusted = read(OWN.replace("https://api.example", "http://api.invalid")), certificate(tmp_path)
    listing = catalog.operations[1]
    with Site(certificate=trusted) as proxy:
        proxy.pages["http://api.invalid/v1/lamps"] = {"lamps": ["desk"]}
        env = {"HTTP_PROXY": proxy.url, "SSL_CERT_FILE": str(trusted)}
        reply = await send(catalog, listing, build(catalog, listing, {}, env), env, CallInputs())
    assert "desk" in reply.text
