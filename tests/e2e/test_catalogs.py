import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.api import Api, openapi
from support.daemon import COMMAND, call
from support.turns import NOBODY, YES, configure, direct, results, trust, turn

EXAMPLE = Path(__file__).parents[2] / "examples" / "cloud"
TOKEN = "tok/en+0123456789"


@pytest.fixture
async def api(axl):
    """The example's catalog, pointed at a server that records."""
    shutil.copytree(EXAMPLE / ".axl", axl.project / ".axl")
    with Api() as server:
        axl.env |= {"CLOUD_URL": f"{server.url}/v1", "CLOUD_TOKEN": TOKEN}
        await trust(axl)
        yield server


def test_the_example_works_as_its_guide_shows(axl):
    shutil.copytree(EXAMPLE, axl.project, dirs_exist_ok=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([sys.executable, EXAMPLE / "server.py", "0"], **pipes) as server:
        try:
            axl.env |= {"CLOUD_URL": server.stdout.readline().strip(), "CLOUD_TOKEN": "demo-token"}
            assert "axl trust" in axl.cli("api", "cloud", "servers", "list", status=2).stderr
            axl.cli("trust")
            site = ("--domain", "007", "--server", "s1", "--https", "--yes", "--output", "yaml")
            made = yaml.safe_load(axl.cli("api", "cloud", "sites", "create", *site).stdout)
            assert made == {"id": "w3", "domain": "007", "server": "s1", "https": True}
            delete = ("api", "cloud", "servers", "delete", "s2", "--yes")
            assert "--allow api__cloud__servers_delete" in axl.cli(*delete, status=1).stderr
            assert axl.json(*delete, "--allow", "api__cloud__servers_delete") == {"deleted": "s2"}
            table = axl.cli("api", "cloud", "servers", "list").stdout
            assert [line.split()[:2] for line in table.splitlines()] == [["ID", "NAME"], ["s1", "web"]]
        finally:
            server.terminate()


async def test_direct_mode_and_the_model_send_identical_requests(axl, api):
    arguments = {"server": "s1", "https": True, "domain": "ü.example"}
    calls = [call("api__cloud__sites_create", **arguments), call("api__cloud__sites_list", server="a&b c")]
    axl.script({"root": [{"calls": calls}, {"text": "Done."}]})
    await turn(axl)
    del axl.env["AXL_MODEL"]
    axl.cli("api", "cloud", "sites", "create", "domain=ü.example", "--https", "--server=s1", "--yes")
    axl.cli("tool", "call", "api__cloud__sites_list", "-", input='{"server": "a&b c"}')
    assert api.requests[:2] == api.requests[2:]
    assert json.loads(api.requests[0].body) == arguments
    assert api.requests[1].path == "/v1/sites?server=a%26b+c"
    assert api.requests[1].header("Authorization") == f"Bearer {TOKEN}"


async def test_a_route_names_a_listed_operation_and_no_other(axl, api):
    axl.cli("api", "cloud", "get", "/sites?server=a%26b")
    axl.cli("api", "cloud", "POST", "/servers/s%201/reboot", "--yes")
    assert "--allow" in axl.cli("api", "cloud", "delete", "/servers/s1", "--yes", status=1).stderr
    assert "lists no PUT /servers" in axl.cli("api", "cloud", "put", "/servers", "--yes", status=2).stderr
    assert [each.path for each in api.requests] == ["/v1/sites?server=a%26b", "/v1/servers/s%201/reboot"]


async def test_each_risk_needs_its_own_approval(axl, api):
    calls = [
        call("api__cloud__servers_list"),
        call("api__cloud__servers_reboot", id="s1"),
        call("api__cloud__servers_delete", id="s1"),
        call("api__cloud__servers_create", name="new", region="fra"),
        call("api__cloud__servers_wipe"),
    ]
    axl.script({"root": [{"calls": calls}, {"text": "Done."}]})
    allowing = YES.model_copy(update={"allow": ("api__cloud__servers_delete",)})
    reading = allowing.model_copy(update={"access": "read"})
    for options, sent in (
        (NOBODY, "GET"),
        (YES, "GET POST"),
        (allowing, "GET POST DELETE"),
        (reading, "GET"),
    ):
        api.requests.clear()
        await turn(axl, options)
        assert [request.method for request in api.requests] == sent.split()


@pytest.mark.parametrize(("typed", "sent"), [("n", 0), ("y", 1)])
async def test_a_person_at_a_terminal_is_asked_for_what_is_missing_and_then_to_agree(axl, api, typed, sent):
    ours, theirs = pty.openpty()
    os.write(ours, f"s1\n{typed}\n".encode())
    command = [COMMAND, "api", "cloud", "servers", "delete"]
    done = subprocess.run(
        command, cwd=axl.project, env=axl.env, stdin=theirs, stdout=theirs, stderr=-1, timeout=90
    )
    os.close(ours)
    os.close(theirs)
    assert done.stderr.startswith(b"id (string):")
    assert f"DELETE {api.url}/v1/servers/s1" in done.stderr.decode()
    assert (len(api.requests), done.returncode) == (sent, 1 - sent)


async def test_a_credential_reaches_neither_the_model_nor_a_log_nor_a_command(axl, api):
    echoed = json.dumps({"seen": f"Bearer {TOKEN}", "url": "?t=tok%2Fen%2B0123456789"}).replace("/", "\\/")
    api.replies += [(401, echoed.encode(), {})] * 2
    calls = [call("api__cloud__servers_list"), call("bash", command='echo "<${CLOUD_TOKEN-unset}>"')]
    axl.script({"root": [{"calls": calls}, {"text": "Done."}]})
    root = await turn(axl)
    answer = await direct(axl, "api__cloud__servers_list")
    assert "HTTP 401" in answer.text and answer.data["seen"] == "Bearer [REDACTED:credential]"
    stored = json.dumps(axl.log(root.id)) + (axl.home.path / "direct.jsonl").read_text()
    assert "<unset>" in stored and "0123456789" not in stored + answer.model_dump_json()


async def test_the_credential_is_that_of_the_command_that_calls(axl, api):
    axl.script({"root": [{"calls": [call("api__cloud__servers_list")]}, {"text": "Done."}] * 3})
    root = await turn(axl)
    axl.env["CLOUD_TOKEN"] = "the-next-token"
    await turn(axl, session=root.id)
    del axl.env["CLOUD_TOKEN"]
    await turn(axl, session=root.id)
    assert [each.header("Authorization") for each in api.requests] == [
        f"Bearer {TOKEN}",
        "Bearer the-next-token",
    ]
    assert "Set CLOUD_TOKEN" in results(axl, root.id)[-1]["text"]
    async with axl.connect() as client:
        [check] = [check for check in (await client.doctor()).checks if check.name == "catalog cloud"]
    assert check.status == "failed" and "CLOUD_TOKEN" in check.detail


async def test_a_redirect_is_followed_only_by_a_read_and_only_on_the_same_host(axl, api):
    with Api() as other:
        api.replies += [(302, b"", {"Location": "/v1/moved"}), (302, b"", {"Location": f"{other.url}/x"})]
        answer = await direct(axl, "api__cloud__servers_list")
        assert answer.error and "was not followed" in answer.text and not other.requests
    api.replies.append((307, b"", {"Location": "/v1/again"}))
    assert (await direct(axl, "api__cloud__servers_reboot", {"id": "s1"})).error
    assert [each.path for each in api.requests] == ["/v1/servers", "/v1/moved", "/v1/servers/s1/reboot"]


@pytest.mark.parametrize("fault", ["drop", (503, b"", {})])
async def test_a_read_is_tried_again_and_a_write_never(axl, api, fault):
    api.replies += [fault, (200, [], {}), fault]
    assert not (await direct(axl, "api__cloud__servers_list")).error
    answer = await direct(axl, "api__cloud__servers_reboot", {"id": "s1"})
    assert answer.error and "may have been done" in answer.text
    assert [each.method for each in api.requests] == ["GET", "GET", "POST"]


async def test_an_api_that_never_answers_ends_the_call(axl, api):
    with (axl.project / ".axl/catalogs/cloud.yaml").open("a") as file:
        file.write("timeout: 0.2\n")
    await trust(axl)
    api.replies.append("hang")
    assert "did not answer in 0.2 s" in (await direct(axl, "api__cloud__servers_list")).text


async def test_a_model_gets_a_large_reply_reduced_and_a_program_gets_it_whole(axl, api):
    servers = [{"id": f"s{n}", "name": "web", "notes": "private " * 20} for n in range(5000)]
    api.replies += [(200, {"data": servers, "total": 5000}, {})] * 2
    first, second = [await direct(axl, "api__cloud__servers_list") for _ in range(2)]
    assert first.text == second.text and len(first.text) < 17_000
    assert '"… 4,900 more of 5,000"],"total":5000' in first.text and "private" not in first.text
    assert first.data["data"] == servers


async def test_500_operations_do_not_flood_the_prompt_and_each_can_be_found_and_called(axl, provider):
    with Api() as api:
        (axl.project / "big.json").write_text(json.dumps(openapi(500)))
        configure(axl, f'[catalogs.big]\nfile = "big.json"\nbase_url = "{api.url}"\n')
        await trust(axl)
        calls = [
            call("tool_search", query="update kind73"),
            call("tool_call", name="api__big__kind73_update", arguments={"id": "7", "field0": "x"}),
            call("tool_call", name="api__big__kind73_delete", arguments={"id": "7"}),
            call("tool_call", name="api__big__kind73_purge"),
        ]
        provider.script({"root": [{"calls": calls}, {"text": "Done."}]})
        axl.env |= provider.env()
        found, _, refused, unknown = results(axl, (await turn(axl)).id)
    assert len(json.dumps(provider.requests_of("root")[0].body["tools"])) < 12_000
    assert found["text"].startswith("api__big__kind73_update") and "field7" in found["text"]
    assert [(each.method, each.path) for each in api.requests] == [("PUT", "/kind73/7")]
    assert "--allow api__big__kind73_delete" in refused["text"]
    assert unknown["error"] and len(unknown["text"]) < 3000


async def test_the_list_of_tools_says_what_each_is_and_where_it_is_from(axl, api):
    tools = {tool["name"]: tool for tool in axl.json("tool", "list")}
    assert (tools["bash"]["risk"], tools["read"]["source"]) == ("command", "built-in")
    rented = tools["api__cloud__servers_create"]
    assert (rented["risk"], rented["noun"], rented["verb"]) == ("billing", "servers", "create")
    assert rented["source"].endswith("cloud.yaml") and rented["parameters"]["required"] == ["name", "region"]
    assert "api__cloud__sites_list?" in axl.cli("tool", "call", "api__cloud__site_list", status=2).stderr


async def test_a_built_in_tool_passes_the_gate_with_no_model_and_is_recorded(axl):
    arguments = {"path": "a.txt", "content": "one\n"}
    assert "--yes" in (await direct(axl, "write", arguments, NOBODY)).text
    assert not (axl.project / "a.txt").exists()
    await direct(axl, "write", arguments)
    assert (await direct(axl, "bash", {"command": "cat a.txt"})).text.startswith("one")
    lines = map(json.loads, (axl.home.path / "direct.jsonl").read_text().splitlines())
    own = [line for line in lines if line["cwd"] == str(axl.project)]
    assert [line["outcome"] for line in own] == ["failed", "started", "done", "started", "done"]
    assert own[0] | {"at": "", "call": "", "cwd": ""} == json.loads(
        Path(__file__).with_name("direct-v1.json").read_text()
    )


LIMITED = '[catalogs.cloud]\nfile = ".axl/catalogs/cloud.yaml"\nonly = ["servers list"]\n'


async def operations(axl):
    async with axl.connect() as client:
        found = await client.tools(only_catalogs=True)
    return [tool.name for tool in found.tools if tool.catalog], "\n".join(found.warnings)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (LIMITED.replace("only", "onyl"), "config.toml:3: unknown key `onyl`"),
        (LIMITED.replace("file", "path"), "config.toml:2: unknown key `path`"),
        (LIMITED.replace("cloud.yaml", "clod.yaml"), "clod.yaml: No such file"),
        (LIMITED.replace("[catalogs.cloud]", "[[catalogs]]"), "config.toml:1: begin each"),
    ],
)
async def test_a_mistyped_table_is_skipped_and_its_file_does_not_load_without_it(axl, api, text, fault):
    configure(axl, text)
    await trust(axl)
    names, warnings = await operations(axl)
    assert names == [] and fault in warnings


async def test_changed_settings_do_not_lift_the_limits_on_a_trusted_catalog(axl, api):
    configure(axl, LIMITED)
    await trust(axl)
    assert (await operations(axl))[0] == ["api__cloud__servers_list"]
    configure(axl, f'theme = "light"\n{LIMITED}')
    names, warnings = await operations(axl)
    assert names == [] and "axl trust" in warnings


async def test_editing_a_catalogs_file_does_not_give_commands_its_credential(axl):
    axl.env["SHOP_TOKEN"] = TOKEN
    (axl.project / "shop.json").write_text("{}")
    configure(axl, '[catalogs.shop]\nfile = "shop.json"\nauth = { env = "SHOP_TOKEN" }\n')
    await trust(axl)
    (axl.project / "shop.json").write_text("{ }")
    assert "length 0" in (await direct(axl, "bash", {"command": "echo length ${#SHOP_TOKEN}"})).text
