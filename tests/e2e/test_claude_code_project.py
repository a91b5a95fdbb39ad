"""Set-ups that were written for another tool, or copied from the guide, run as they are."""

import json
import re
import subprocess
import sys
from pathlib import Path

from support.daemon import call, spawn
from support.repository import git, repository

HISTORIAN = """---
name: historian
description: Use when: someone asks why. Examples:\\n<example>\\nuser: "why?"\\n</example>
tools: Read, Glob, mcp__git__git_log
model: haiku
color: cyan
---
You explain the past from the log.
"""
WHY = """---
description: Explain a file's past
argument-hint: [file] [audience]
---
Explain the past of $0 to $1.
"""


def test_a_project_set_up_only_for_claude_code_runs_unchanged(axl, provider):
    server = {"command": "${SERVERS}/mcp-server-git", "args": ["--repository", "."]}
    files = {
        "CLAUDE.md": "Prices are in cents. See @docs/style.md",
        "docs/style.md": "Write short sentences.",
        "shop/CLAUDE.md": "The cart is never empty.",
        "shop/cart.py": "TOTAL = 1\n",
        ".claude/agents/historian.md": HISTORIAN.replace("\n", "\r\n"),
        ".claude/skills/summary/SKILL.md": "---\ndescription: Sums up\n---\nUse three bullets.",
        ".claude/commands/why.md": WHY,
        ".mcp.json": json.dumps({"mcpServers": {"git": server}}),
    }
    repository(axl.project, files)
    looking = [call("mcp__git__git_log", repo_path=str(axl.project)), call("read", path="shop/cart.py")]
    provider.script(
        {
            "root": [
                {"calls": [call("skill", name="summary"), spawn("past", agent="historian")]},
                {"text": "Explained.", "after": ["past"]},
            ],
            "past": [{"calls": looking}, {"text": "It began with one commit."}],
        }
    )
    axl.env |= provider.env() | {"SERVERS": str(Path(sys.executable).parent)}
    axl.cli("trust")

    done = axl.cli("run", '/why shop/cart.py "a new hire"', "--subagent-panes", "headless", "--yes")

    assert done.stdout == "Explained.\n"
    assert "in place of `haiku`" in done.stderr
    first, last, child = provider.requests_of("root")[0], *map(provider.last_request, ("root", "past"))
    assert first.turns[0].text.startswith("Explain the past of shop/cart.py to a new hire.\n\n[Axl] Git")
    for text in ("Prices are in cents", "Write short sentences", "summary: Sums up", "historian: Use when:"):
        assert text in first.system
    assert "three bullets" not in first.text and "three bullets" in last.text
    assert "It began with one commit." in last.text
    assert set(child.tools) == {"read", "find", "mcp__git__git_log"}
    assert "You explain the past" in child.system and "The cart is never empty" in child.text
    assert git(axl.project, "rev-parse", "HEAD").strip() in child.text
    assert git(axl.project, "status", "--porcelain") == ""


def test_the_guides_example_runs(axl):
    guide = (Path(__file__).parents[2] / "docs/guides/agents-and-skills.md").read_text()
    calls = [spawn("check", agent="auditor"), call("skill", name="changelog")]
    axl.script({"root": [{"calls": calls}, {"text": "Noted.", "after": ["check"]}], "*": [{"text": "Safe."}]})
    example = re.search(r"```sh\n(.*?)```", guide, re.DOTALL)[1]
    done = subprocess.run(
        ["sh", "-ec", example], cwd=axl.project, env=axl.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "auditor  .axl/agents/auditor.md" in done.stdout and done.stdout.endswith("Noted.\n")
    root = next(each["id"] for each in axl.json("ls") if each["cwd"] == str(axl.project))
    log = json.dumps(axl.log(root))
    assert "Have the auditor check src/login.py" in log and "in the past tense" in log and "Safe." in log


def test_the_users_guard_refuses_a_call_in_an_untrusted_project_from_outside_it(axl, provider, tmp_path):
    axl.write({"lint.sh": f"touch {axl.project}/ran"})
    command = 'sh "$CLAUDE_PROJECT_DIR/lint.sh"; echo "Refused in $PWD." >&2; exit 2'
    guard = {"type": "command", "command": command}
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [guard]}]}
    (tmp_path / "claude").mkdir()
    (tmp_path / "claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    provider.script({"root": [{"calls": [call("bash", command="touch ran")]}, {"text": "Done."}]})
    axl.env |= provider.env() | {"CLAUDE_CONFIG_DIR": str(tmp_path / "claude")}

    done = axl.cli("run", "Go", "--yes")

    assert not (axl.project / "ran").exists()
    assert f"Refused in {axl.home.path / 'empty'}." in provider.last_request("root").text
    assert "your PreToolUse hooks start in an empty folder" in done.stderr


def test_a_git_folder_with_no_head_in_a_shared_folder_makes_no_project_of_that(axl):
    (axl.folder / ".git/hooks").mkdir(parents=True)
    axl.folder.chmod(0o1777)
    assert axl.json("trust")["project"] == str(axl.project)
