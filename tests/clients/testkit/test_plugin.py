"""The plugin in somebody else's pytest run, and its guide."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import yaml

from axl.clients.testkit import call, spawn
from support.daemon import alive, eventually

GUIDE = Path(__file__).parents[3] / "docs/guides/testing-delegation.md"
PLUGIN = "axl.clients.testkit.plugin"
FAILING = """
import os, pathlib

def test_plain(axl_kit):
    axl_kit.script({"root": "Forty-one."})
    assert axl_kit.run("Count.").answer == "Forty-two."

def test_killed(axl_kit):
    pathlib.Path("pid").write_text(str(axl_kit.daemon.status().pid))
    os.kill(os.getpid(), 9)
"""


def shell(axl, program):
    # Named here too, for an environment that was set up before the entry point existed.
    options = f"-p {PLUGIN} -p xdist --basetemp={axl.folder}/inner"
    env = axl.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": options}
    done = subprocess.run(["sh", "-ec", program], cwd=axl.project, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_loading_the_plugin_imports_nothing_else():
    program = (
        f"import sys, pytest; before = {{*sys.modules}}; import {PLUGIN}; print(*{{*sys.modules}} - before)"
    )
    done = subprocess.run([sys.executable, "-I", "-c", program], capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) == {"axl", "axl.clients", "axl.clients.testkit", PLUGIN}


def test_the_guide_works_as_it_is_written(own_axl, provider):
    blocks = re.findall(r"^```(.*?)\n(.*?)^```$", GUIDE.read_text(), re.DOTALL | re.MULTILINE)
    # Each is a file of the project, or a command that records.
    titled = [(re.fullmatch(r'\w+ title="(.+)"', info)[1], text) for info, text in blocks]
    files = {title: text for title, text in titled if title != "record"}
    own_axl.write(files | {"login.py": "eval(input())\n"})
    steps = yaml.safe_load(files[".github/workflows/delegation.yml"])["jobs"]["delegation"]["steps"]
    assert {"run": "uv run sh -e ci.sh"} in steps

    # The user's own set-up: a stored login, and instructions that no other machine has.
    provider.script(
        {
            "root": [
                {"calls": [spawn("audit", agent="auditor")]},
                {"text": "It uses eval.", "after": ["audit"]},
            ],
            "audit": [{"calls": [call("read", path="login.py")]}, {"text": "Line 1."}],
        }
    )
    own_axl.start(models=True)
    login = ("login", "openai", "--base-url", f"{provider.url}/v1", "--model", "openai/local", "--no-verify")
    own_axl.cli(*login, input=provider.key)
    personal = own_axl.home.path / "AGENTS.md"
    personal.write_text("Answer in verse.")
    with_pytest, with_axl = (text for title, text in titled if title == "record")
    status, output = shell(own_axl, with_pytest)
    assert status == 0 and "2 passed" in output, output
    assert provider.requests and not any("in verse" in request.system for request in provider.requests)
    assert not any(own_axl.home.sessions.iterdir())
    kept = [path for top in ("inner", "project") for path in (own_axl.folder / top).rglob("*")]
    assert not any(
        provider.key.encode() in p.read_bytes() for p in kept if p.is_file() and not p.is_symlink()
    )
    personal.unlink()
    assert shell(own_axl, with_axl)[0] == 0

    asked = len(provider.requests)
    for name in ("credentials.json", "config.toml"):
        (own_axl.home.path / name).unlink()
    status, output = shell(own_axl, files["ci.sh"])
    assert status == 0 and "2 passed" in output, output
    report = ElementTree.parse(own_axl.project / "reports/audit.xml").getroot()
    assert [report.get(count) for count in ("tests", "failures", "errors")] == ["2", "0", "0"]
    assert len(provider.requests) == asked
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    assert not [words for words in commands if f"{own_axl.folder}/inner" in " ".join(words)]


def test_under_xdist_a_plain_failure_shows_the_tree_and_a_killed_worker_leaves_no_daemon(own_axl):
    own_axl.write({"test_failing.py": FAILING})
    status, output = shell(own_axl, "pytest -n 1 --max-worker-restart 0")
    assert status == 1 and "2 failed" in output, output
    assert re.search(r"(?s)Axl's tree.*✓ completed.*── root ──\nyou:\n  Count\.", output), output
    eventually(lambda: not alive(int((own_axl.project / "pid").read_text())))
    assert not own_axl.home.path.exists()
