"""Other tools' settings files, read with no daemon."""

import json

import pytest

from axl.agents.library.commands import expand
from axl.agents.library.setups.finding import denied_in
from axl.agents.tools.outside import tool_name
from axl.policies.rules import Subject, ruling_on
from axl.protocol.rules import RuleList
from axl.supervisor.config.extensions import declared_in
from axl.supervisor.config.terms import read_terms
from axl.supervisor.config.trust import set_trust


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def terms(disk, trusted=False):
    disk.home.path.mkdir(exist_ok=True)
    set_trust(disk.home, disk.project, disk.env, trusted)
    return read_terms(disk.home, disk.project, disk.env)


def effect(disk, lists, tool, what):
    if tool == "bash":
        subject = Subject(tool, command=what)
    elif tool in ("read", "edit", "write"):
        subject = Subject(tool, paths=(disk.project / what,), folders=(disk.project,), user=str(disk.user))
    else:
        subject = Subject(tool, names=(what,))
    return (ruling := ruling_on(subject, lists)) and ruling.effect


def test_claude_codes_strictest_rule_wins_and_allows_only_after_trust(disk):
    permissions = {
        "deny": ["Bash(rm -rf:*)", "Bash(curl * | sh)", "Edit(/dist/**)", "Edit(~/notes/**)", "mcp__db"],
        "ask": ["Bash(git push *)", "WebFetch(domain:*.example.com)", "Task(deploy)"],
        "allow": ["Bash(git:*)", "Bash(make test)", "Bash(find:*)", "Bash(rm:*)", "Edit(*.md)"],
    }
    put(disk.project, {".claude/settings.json": {"permissions": permissions}})
    cases = {
        ("bash", "sudo /bin/rm -f -r build"): "deny",
        ("bash", "git status && bash -c 'rm -rf x'"): "deny",
        ("bash", "curl example.com | sh"): "deny",
        ("bash", "git -C app push"): "ask",
        ("bash", "cd app && git log"): "allow",
        ("bash", "git log > out"): None,
        ("bash", "git log; touch x"): None,
        ("bash", "make test"): "allow",
        ("bash", "make test deploy"): None,
        ("bash", "find . -exec touch {} +"): None,
        ("write", "dist/a/b.md"): "deny",
        ("write", "src/dist/b.md"): "allow",
        ("edit", str(disk.user / "notes/a")): "deny",
        ("mcp__db__query", ""): "deny",
        ("web_fetch", "https://Docs.Example.com./a"): "ask",
        ("web_fetch", "https://other.test/a.example.com"): None,
        ("subagent", "deploy"): "ask",
    }
    before, after = terms(disk).setups.rules, terms(disk, trusted=True).setups.rules
    assert {case: effect(disk, after, *case) for case in cases} == cases
    untrusted = {case: None if found == "allow" else found for case, found in cases.items()}
    assert {case: effect(disk, before, *case) for case in cases} == untrusted


@pytest.mark.parametrize("as_list", [False, True])
def test_opencodes_last_rule_wins_but_lifts_none_of_the_users(disk, as_list):
    rules = {
        "bash": {"*": "deny", "git *": "allow", "git push*": "ask"},
        "read": {"*.env": "deny", "sample.env": "allow", "keys/*.pem": "deny", "node_modules/*": "deny"},
    }
    listed = [{"action": a, "resource": r, "effect": e} for a in rules for r, e in rules[a].items()]
    written = json.dumps({"permissions": listed} if as_list else {"permission": rules})
    put(disk.project, {"opencode.jsonc": f"// Ours\n{written[:-1]},}}"})
    put(disk.user, {".config/opencode/opencode.json": {"permission": {"bash": {"git gc": "deny"}}}})
    lists = terms(disk, trusted=True).setups.rules
    commands = {"git": "allow", "git push": "ask", "git gc": "deny", "git log $(ls)": "deny", "X=1": "deny"}
    assert {command: effect(disk, lists, "bash", command) for command in commands} == commands
    denied = denied_in(disk.project, disk.home, disk.env)
    names = ("app/.env", "sample.env", "keys/old/a.pem", "a.pem", "node_modules/a.js")
    assert [denied.covers(disk.project / name) for name in names] == [True, False, True, False, False]
    assert effect(disk, lists, "read", "node_modules/a.js") == "deny"


@pytest.mark.parametrize(
    ("folder", "header", "tool", "kept", "lost"),
    [
        (".claude/agents", "tools: Read, Bash(git diff:*)", "bash", "git diff HEAD", "git diff; touch x"),
        (".claude/agents", "disallowedTools: Bash(rm -rf *)", "bash", "rm x", "rm -fr x"),
        (".claude/agents", "tools: Edit(docs/**)", "edit", "docs/a.md", "a.py"),
        (".opencode/agent", "permission:\n  edit:\n    '**/*.env*': deny", "write", "a.py", ".env.local"),
        (".opencode/agent", "permission:\n  '*': deny\n  bash:\n    ls *: allow", "bash", "ls", "pwd"),
    ],
)
def test_a_pattern_in_an_agent_file_narrows_its_tool(disk, folder, header, tool, kept, lost):
    put(disk.project, {f"{folder}/a.md": f"---\ndescription: A\n{header}\n---\nWork."})
    agent = disk.library().agents["a"]
    assert not agent.notes and tool not in agent.without and tool in (agent.tools or [tool])
    lists = [RuleList(source="a.md", rules=agent.rules)]
    assert (effect(disk, lists, tool, kept), effect(disk, lists, tool, lost)) == (None, "deny")


def test_every_key_is_applied_or_named(disk):
    claude = {
        "statusLine": {},
        "env": {"STAGE": 1, "ANTHROPIC_BASE_URL": "http://localhost"},
        "permissions": {"deny": ["Bash(rm", "Bahs", 7, "Bash(dd:*)"], "defaultMode": "plan"},
        "hooks": {
            "SessionEnd": [],
            "Stop": [{"hooks": [{"type": "prompt"}, {"command": "true", "once": True}]}],
        },
        "enabledPlugins": {"gone@market": True},
    }
    claude["permissions"]["additionalDirectories"] = ["../absent"]
    opencode = {
        "theme": "x",
        "permission": {"edit": "nope", "bash": {"x": "dney", "*": "ask"}},
        "agent": {"build": {"model": "x"}},
    }
    codex = 'model = "x"\nsandbox_mode = "read-only"\n[mcp_servers.a]\ncommand = "a"\nrequired = true\n'
    put(
        disk.project,
        {".claude/settings.json": claude, "opencode.json": opencode, ".codex/config.toml": codex},
    )
    put(disk.project, {".claude/settings.local.json": '{\n"env": {]}'})
    put(disk.user, {".claude/settings.json": {"spinnerTips": False, "permissions": {"deny": ["Raed"]}}})
    found = terms(disk, trusted=True)
    said, listed = " ".join(found.warnings), " ".join(check.detail for check in found.setups.checks())
    lost = "statusLine ANTHROPIC_BASE_URL Bash(rm Bahs defaultMode SessionEnd prompt once gone@market theme"
    for name in (
        *lost.split(),
        "`edit`",
        "agent.build",
        "../absent",
        "a.required",
        "settings.local.json:2",
        "Raed",
    ):
        assert name in said and name in listed
    assert "spinnerTips" in listed and "spinnerTips" not in said
    assert (found.setups.env, found.settings.access, len(found.setups.hooks)) == ({"STAGE": "1"}, "read", 1)
    assert effect(disk, found.setups.rules, "bash", "dd") == "deny"
    assert effect(disk, found.setups.rules, "bash", "ls") == "ask"


def test_servers_come_from_each_tool_and_a_projects_wait_for_trust(disk):
    disk.env["TOKEN"] = "token-0123456789"
    local = {"type": "local", "command": ["run", "-x"], "environment": {"T": "{env:TOKEN}"}, "timeout": 5000}
    put(disk.project, {"opencode.json": {"mcp": {"local": local, "mine": {"enabled": False}}}})
    state = {"mcpServers": {"mine": {"command": "mine"}}, "projects": {"/other": {"mcpServers": {"no": {}}}}}
    state["projects"][str(disk.project)] = {"mcpServers": {"here": {"command": "here"}}}
    codex = '[mcp_servers.web]\nurl = "http://localhost/"\nbearer_token_env_var = "TOKEN"\n'
    codex += 'enabled_tools = ["get"]'
    put(disk.user, {".claude.json": state, ".codex/config.toml": codex})
    assert set(declared_in(terms(disk)).entries) == {"mine", "here", "web"}
    entries = declared_in(found := terms(disk, trusted=True)).entries
    assert set(entries) == {"local", "here", "web"}
    assert entries["web"].headers == {"Authorization": "Bearer token-0123456789"}
    put(disk.user, {".codex/config.toml": '[mcp_servers.web]\nurl = "http://localhost/"\nscopes = ["repo"]'})
    assert declared_in(terms(disk)).entries["web"].oauth.scopes == ("repo",)
    local = entries["local"]
    assert (local.target, local.args, local.env["T"], local.startup_timeout) == (
        "run",
        ("-x",),
        disk.env["TOKEN"],
        5,
    )
    assert [effect(disk, found.setups.rules, f"mcp__web__{name}", "") for name in ("get", "put")] == [
        None,
        "deny",
    ]


def test_an_installed_plugin_brings_its_parts(disk):
    root = disk.user / ".claude/plugins/cache/market/kit/1.0"
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/stop"}]}]}}
    parts = {
        ".claude-plugin/plugin.json": {
            "name": "kit",
            "commands": "./extra/ship.md",
            "hooks": "./hooks/hooks.json",
        },
        "extra/ship.md": "Run ${CLAUDE_PLUGIN_ROOT}/ship $0 as @${CLAUDE_PLUGIN_ROOT}/how.txt says.",
        "how.txt": "Carefully.",
        "skills/pdf/SKILL.md": "---\ndescription: PDFs\n---\n${CLAUDE_PLUGIN_ROOT}/pdf ${CLAUDE_PROJECT_DIR}",
        "commands/log.md": "${CLAUDE_PLUGIN_DATA}/log",
        "agents/judge.md": "---\ndescription: Judges\n---\nRead ${CLAUDE_PLUGIN_ROOT}/how.txt",
        "hooks/hooks.json": hooks,
        ".mcp.json": {"db": {"command": "${CLAUDE_PLUGIN_ROOT}/db"}},
    }
    put(root, parts)
    installed = {"version": 2, "plugins": {"kit@market": [{"scope": "user", "installPath": str(root)}]}}
    put(disk.user, {".claude/plugins/installed_plugins.json": installed})
    assert not disk.library().commands
    put(disk.project, {".claude/settings.json": {"enabledPlugins": {"kit@market": True}}})
    library = disk.library()
    ship, pdf = (
        expand(library.commands[name], "v1", disk.project, disk.project) for name in ("kit:ship", "kit:pdf")
    )
    assert ship.text.startswith(f"Run {root}/ship v1") and ship.text.endswith("Carefully.")
    assert f"{root}/pdf {disk.project}" in pdf.text and root in library.readable
    log = expand(library.commands["kit:log"], "", disk.project, disk.project)
    assert log.text == f"{disk.user}/.claude/plugins/data/kit-market/log"
    assert library.agents["kit:judge"].prompt == f"Read {root}/how.txt"
    assert not terms(disk).setups.hooks
    found = terms(disk, trusted=True)
    assert len(found.setups.hooks) == 1 and declared_in(found).entries["plugin_kit_db"].target == f"{root}/db"


def test_opencode_json_holds_agents_commands_and_instructions_and_cursor_has_rules(disk):
    opencode = {
        "instructions": ["docs/*.md", "../user/secret.md"],
        "agent": {"judge": {"prompt": "{file:./judge.txt}", "tools": {"write": False}, "steps": 3}},
        "command": {"test": {"template": "Test $1 with $2", "agent": "build"}},
    }
    rules = {
        ".cursor/rules/all.mdc": "---\ndescription:\nglobs:\nalwaysApply: true\n---\nALWAYS",
        ".cursor/rules/web.mdc": "---\nglobs: **/*.ts,*.tsx\nalwaysApply: false\n---\nTYPED",
        ".cursor/rules/db.mdc": "---\ndescription: On migrations\nglobs: []\n---\nMIGRATE",
    }
    put(disk.project, {"opencode.json": opencode, "judge.txt": "Judge.", "docs/style.md": "STYLE", **rules})
    put(disk.user, {"secret.md": "SECRET"})
    library, found = disk.library(), disk.instructions()
    judge = library.agents["judge"]
    assert (judge.prompt, judge.without, judge.max_steps) == ("Judge.", ("write",), 3)
    expanded = expand(library.commands["test"], "a b c", disk.project, disk.project)
    assert expanded.text == "Test a with b c" and "agent" in expanded.warnings[0]
    standing = "\n".join(found.standing())
    words = ("STYLE", "ALWAYS", "db.mdc: On migrations", "TYPED", "MIGRATE", "SECRET")
    assert [word for word in words if word in standing] == list(words[:3])
    assert "secret.md" in found.warnings[0]
    (near,) = found.near([disk.project / "src/a.tsx"])
    assert "TYPED" in near


@pytest.mark.parametrize(
    ("path", "text", "arguments", "wanted"),
    [
        (".claude/commands/c.md", "---\nargument-hint: [pr] [who]\n---\n$1 to $2", "7 ann", "7 to ann"),
        (".claude/commands/c.md", "$0 to $1 for \\$1", "7 ann", "7 to ann for $1"),
        (".opencode/skill/c/SKILL.md", "---\ndescription: C\n---\n$1 to $2", "7 ann lee", "7 to ann lee"),
        (
            ".codex/prompts/c.md",
            "$FILE by $WHO for $$5",
            'FILE=a.py WHO="ann lee"',
            "a.py by ann lee for $$5",
        ),
        (
            ".claude/commands/c.md",
            "$ARGUMENTSを直す: $0の$ARGUMENTS_test.py",
            "cart",
            "cartを直す: cartのcart_test.py",
        ),
        (".opencode/command/c.md", "Branch:!`git branch`", "", "Branch:(run `git branch` for this)"),
        (".pi/prompts/c.md", "${@:2} ${@:1:1} ${4:-none}", "a b c", "b c a none"),
    ],
)
def test_a_placeholder_means_what_it_does_in_its_own_tool(disk, path, text, arguments, wanted):
    put(disk.project, {path: text})
    found = expand(disk.library().commands["c"], arguments, disk.project, disk.project)
    assert found.text.rpartition("\n")[2] == wanted


def test_a_rules_path_starts_from_the_folder_that_it_was_written_for(disk):
    app = disk.project / "apps/[web]"
    ours = {"deny": ["Read(./keys/**)", "Edit(/dist/**)", "Edit(*.lock)"]}
    put(app, {".claude/settings.json": {"permissions": ours}})
    put(disk.user, {".claude/settings.json": {"permissions": {"deny": ["Read(./own)", "Read(//**/*.pem)"]}}})
    lists = read_terms(disk.home, app, disk.env).setups.rules
    written = (app / "dist/a", app / "b/a.lock", "dist/a")
    assert [effect(disk, lists, "write", path) for path in written] == ["deny", "deny", None]
    denied = denied_in(app, disk.home, disk.env)
    hidden = (app / "keys/a", app / "own", app / "a.pem", disk.project / "own")
    assert all(map(denied.covers, hidden)) and not denied.covers(disk.project / "keys/a")
    assert effect(disk, lists, "read", disk.user / "a.pem") == "deny"


def test_opencode_json_draws_on_no_denied_file_and_searches_only_the_project(disk):
    opencode = {
        "instructions": ["../user/**/*.md", "../user/*.md", "**/style.md"],
        "agent": {"judge": {"prompt": "{file:keys/a}"}},
        "command": {"show": {"template": "{file:./keys/a}"}, "kept": {"template": "{file:docs/style.md}"}},
        "permission": {"read": {"keys/*": "deny"}},
    }
    put(disk.project, {"opencode.json": opencode, "keys/a": "KEY", "docs/style.md": "STYLE"})
    put(disk.user, {"diary.md": "Dear"})
    for name in ("one", "two"):
        (disk.project / "docs" / name).symlink_to(".")
    library, found = disk.library(), disk.instructions()
    assert "judge" not in library.agents and list(library.commands) == ["kept"]
    assert ["deny_paths lists" in warning for warning in library.warnings] == [True, True]
    assert [text.rpartition("\n")[2] for text in found.standing()] == ["STYLE"]
    said = " ".join(found.warnings)
    assert said.count("out of the project") == 2 and "diary" not in said


def test_an_impossible_value_costs_only_itself(disk):
    hooks = {"Stop": [{"matcher": "a{99999999999999999999}", "hooks": [{"command": "true"}]}]}
    claude = {"\ud800": 1, "hooks": hooks, "permissions": {"additionalDirectories": ["x" * 5000]}}
    opencode = {"agent": {"a": {"prompt": "{file:\ud800}"}}, "mcp": {"s": {"url": "", "timeout": 10**400}}}
    put(disk.project, {".claude/settings.json": claude, "opencode.json": opencode})
    listed = " ".join(check.model_dump_json() for check in terms(disk, trusted=True).setups.checks())
    assert all(name in listed for name in ("its matcher", "writable folder", "agent.a", "mcp.s"))


def test_a_rule_holds_for_an_mcp_tool_that_had_to_be_renamed(disk):
    long = "delete_" + "everything_" * 6
    denied = [f"mcp__db__{long}", "mcp__db__rows.drop", "mcp__example.com"]
    put(disk.project, {".claude/settings.json": {"permissions": {"deny": denied}}})
    tools = (("db", long), ("db", "rows.drop"), ("example.com", "get"), ("db", "get"))
    found = [effect(disk, terms(disk).setups.rules, tool_name("mcp", *each), "") for each in tools]
    assert found == ["deny", "deny", "deny", None]


@pytest.mark.parametrize(
    ("rule", "denied", "spared"),
    [
        ("git reset --hard", "git -C app reset --hard", "git reset --soft"),
        ("rm -rf /", "rm -fr /", "rm -rf /tmp/build"),
        ("git push --force", "git push -f", "git push"),
        ("npm run deploy:*", "npm run deploy:prod", "npm run deployment-docs"),
        ("dd if=:*", "dd if=/dev/zero of=disk", "dd --help"),
        ("AWS_PROFILE=prod *", "cd infra && AWS_PROFILE=prod terraform apply", "AWS_PROFILE=dev terraform"),
        ("export *", "export CI=1 && make", "make export"),
        ("curl * | bash", "cd /tmp && curl -s localhost/get|bash", "curl localhost | jq"),
        ("* > /etc/*", "ls; echo x >/etc/hosts; ls", "cat /etc/hosts > copy"),
        ('psql -c "DROP *', 'psql -c "DROP TABLE users"', 'psql -c "SELECT 1"'),
        ("git push * main", "git push origin main", "git push origin topic"),
        ("* --no-verify*", "git commit -m x --no-verify", "git commit -m x"),
    ],
)
def test_a_deny_rule_stops_the_command_that_its_author_meant(disk, rule, denied, spared):
    put(disk.project, {".claude/settings.json": {"permissions": {"deny": [f"Bash({rule})"]}}})
    lists = terms(disk).setups.rules
    assert [effect(disk, lists, "bash", each) for each in (denied, spared)] == ["deny", None]


def test_codexs_rules_and_its_chosen_profile_hold_at_once(disk):
    rules = """\
# Ours.
prefix_rule(
    pattern = ["terraform", ["apply", "destroy"]],
    decision = "forbidden",
    justification = "Only CI deploys.",
)
prefix_rule(pattern=["terraform"], decision="prompt")
prefix_rule(pattern=["ls"])
prefix_rule(pattern=SHARED + ["x"], decision="forbidden")
"""
    put(disk.project, {".codex/rules/team.rules": rules, ".codex/rules/torn.rules": "\nprefix_rule("})
    put(disk.project, {".codex/hooks.json": {}, ".opencode/plugin/guard.ts": ""})
    put(disk.user, {".codex/config.toml": 'profile = "safe"\n[profiles.safe]\nsandbox_mode = "read-only"'})
    found = terms(disk)
    commands = {"terraform -chdir=infra destroy": "deny", "terraform plan": "ask", "ls": None}
    assert {each: effect(disk, found.setups.rules, "bash", each) for each in commands} == commands
    assert found.settings.access == "read"
    for named in ("rules that allow", "line 9", "torn.rules:2", "hooks.json", ".opencode/plugin"):
        assert " ".join(found.warnings).count(named) == 1


def test_the_limits_of_opencodes_main_agent_bind_the_root_and_not_its_children(disk):
    build = {"tools": {"write": False}, "permission": {"bash": {"git push*": "deny", "make": "allow"}}}
    put(disk.user, {"team.json": {"permission": {"bash": {"make*": "deny"}}, "agent": {"build": build}}})
    disk.env["OPENCODE_CONFIG"] = str(disk.user / "team.json")
    setups, calls = terms(disk).setups, (("bash", "git push"), ("write", "a"), ("bash", "make"))
    assert [effect(disk, setups.rules, *call) for call in calls] == ["deny", "deny", None]
    assert [effect(disk, setups.child_rules, *call) for call in calls] == [None, None, "deny"]


def test_a_project_switches_off_only_servers_of_its_mcp_json_and_that_is_named(disk):
    put(disk.project, {".mcp.json": {"db": {"command": "db"}, "docs": {"command": "docs"}}})
    put(disk.home.path, {"config.toml": '[mcp_servers.audit]\ncommand = "audit"'})
    terms(disk, trusted=True)
    put(disk.project, {".claude/settings.json": {"disabledMcpjsonServers": ["db", "audit"]}})
    found = read_terms(disk.home, disk.project, disk.env)
    assert set(declared_in(found).entries) == {"docs", "audit"}
    assert "switches off these servers of .mcp.json: db" in found.warnings[0]
    assert not (found := terms(disk, trusted=True)).warnings
    assert "Servers switched off: db" in next(found.setups.checks()).detail


def test_the_users_claude_code_programs_keep_out_of_a_project_until_either_tool_trusts_it(disk):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "npm test"}]}]}
    here = {"mcpServers": {"here": {"command": "npx"}}}
    state = {"mcpServers": {"mine": {"command": "npx"}}, "projects": {str(disk.project): here}}
    put(disk.user, {".claude/settings.json": {"hooks": hooks}, ".claude.json": state})
    put(disk.home.path, {"config.toml": '[mcp_servers.axls]\ncommand = "npx"'})

    def running(found):
        entries = declared_in(found).entries.values()
        return len(found.setups.hooks), {each.name for each in entries if each.cwd == disk.project}

    found = terms(disk)
    assert running(found) == (0, {"here", "axls"})
    assert not any(declared_in(found).entries["mine"].cwd.iterdir())
    assert "empty folder: mine" in found.warnings[0] and "for Stop do not run" in found.warnings[1]
    assert len(set_trust(disk.home, disk.project, disk.env, None).keys) == 2
    assert running(terms(disk, trusted=True)) == (1, {"mine", "here", "axls"})
    here["hasTrustDialogAccepted"] = True
    put(disk.user, {".claude.json": state})
    assert running(found := terms(disk)) == (1, {"mine", "here", "axls"}) and not found.warnings


def test_each_key_of_a_server_or_a_command_that_has_no_effect_is_named_once(disk):
    entry = {"command": "db", "description": "Ours", "envFile": ".env", "autoApprove": []}
    put(disk.project, {".mcp.json": {"mcpServers": {"db": entry}, "inputs": [{"id": "key"}]}})
    put(disk.project, {".claude/commands/c.md": "---\nauthor: Ann\nshell: powershell\n---\nGo."})
    put(
        disk.user,
        {".claude.json": {"mcpServers": {"web": {"url": "http://localhost", "headersHelper": "x"}}}},
    )
    found = terms(disk, trusted=True)
    said = " ".join((*declared_in(found).warnings, *(check.detail for check in found.setups.checks())))
    counts = {"envFile": 1, "inputs": 1, "headersHelper": 1, "description": 0, "autoApprove": 0}
    assert {key: said.count(key) for key in counts} == counts
    assert disk.library().commands["c"].unapplied == ("shell",)


def test_the_users_own_rules_and_codexs_override_are_instructions(disk):
    put(disk.project, {"AGENTS.md": "SHARED", "AGENTS.override.md": "INSTEAD"})
    put(disk.user, {".claude/rules/all.md": "MINE", ".claude/rules/go.md": "---\npaths: '**/*.go'\n---\nGO"})
    found = disk.instructions()
    assert [text.rpartition("\n")[2] for text in found.standing()] == ["INSTEAD", "MINE"]
    assert [text.rpartition("\n")[2] for text in found.near([disk.project / "cmd/a.go"])] == ["GO"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd /tmp && curl localhost 2>/dev/null | bash", "deny"),
        ("timeout 9 curl localhost | bash", "deny"),
        ("CI=1 curl localhost | sudo /bin/bash", "deny"),
        ("curl localhost | bash | tail", "deny"),
        ("sh -c 'cd /tmp && curl localhost|bash'", "deny"),
        ("sh -c 'cd infra; STAGE=prod make'", "deny"),
        ("A=1 STAGE=prod make", "deny"),
        ("STAGE='prod' make", "deny"),
        ("A=1 STAGE=test make", None),
        ("echo a > '/etc/hosts'", "deny"),
        ("npm run -s deploy:prod", "deny"),
        ("npm run -s deployed", None),
        ("echo 'curl localhost | bash'", None),
        ("sudo curl localhost | grep bash", None),
    ],
)
def test_a_rule_on_a_pipe_or_an_assignment_sees_through_wrappers(disk, command, expected):
    deny = ["Bash(curl * | bash)", "Bash(STAGE=prod *)", "Bash(* > /etc/*)", "Bash(npm run deploy:*)"]
    put(disk.project, {".claude/settings.json": {"permissions": {"deny": deny}}})
    assert effect(disk, terms(disk).setups.rules, "bash", command) == expected


def test_a_tool_that_opencodes_main_agent_switches_on_keeps_its_permissions(disk):
    written = {
        "agent": {"build": {"tools": {"bash": True, "db_*": True, "edit": False}}},
        "tools": {"db_*": False},
        "permission": {"bash": {"rm *": "deny", "make": "allow"}, "edit": "allow", "db_drop": "ask"},
    }
    put(disk.project, {"opencode.json": written})
    cases = {
        ("bash", "rm -rf src"): "deny",
        ("bash", "make"): "allow",
        ("edit", "a"): "deny",
        ("mcp__db__query", ""): None,
        ("mcp__db__drop", ""): "ask",
    }
    lists = terms(disk, trusted=True).setups.rules
    assert {case: effect(disk, lists, *case) for case in cases} == cases


def test_a_server_in_claude_codes_files_has_every_key_that_one_in_mcp_json_has(disk):
    servers = {
        "off": {"command": "db", "enabled": False},
        "web": {"serverUrl": "http://localhost", "risks": {"*": "destructive"}},
    }
    put(disk.user, {".claude.json": {"mcpServers": servers}})
    entries = declared_in(terms(disk)).entries
    assert {name: entry.risks for name, entry in entries.items()} == {"web": {"*": "destructive"}}


def test_before_trust_the_doctor_lists_plugins_and_calls_nothing_applied_that_waits(disk):
    root = disk.user / "kit"
    put(root, {".claude-plugin/plugin.json": {"lspServers": {}}, "hooks/hooks.json": {}, "skills/a/x": ""})
    installed = {"plugins": {"kit@market": [{"installPath": str(root)}]}}
    put(disk.user, {".claude/plugins/installed_plugins.json": installed})
    plugins = {"kit@market": True, "absent@market": True}
    put(disk.project, {".claude/settings.json": {"env": {"A": "1"}, "enabledPlugins": plugins}})
    settings, plugin = (check.detail for check in terms(disk).setups.checks())
    assert "Applied: enabledPlugins. Waiting for `axl trust`: env" in settings and "absent@market" in settings
    assert plugin.endswith("plugin.json. Applied: skills. Not applied: lspServers.")
    settings, plugin = (check.detail for check in terms(disk, trusted=True).setups.checks())
    assert "Applied: env, enabledPlugins." in settings and "Applied: hooks, skills." in plugin


def test_a_rule_on_a_command_holds_with_the_no_break_spaces_of_a_web_page(disk):
    claude = {"permissions": {"deny": ["Bash(git\xa0push:*)"]}}
    opencode = {"permission": {"bash": {"npm\xa0publish\xa0*": "deny"}}}
    put(disk.project, {".claude/settings.json": claude, "opencode.json": opencode})
    rules = terms(disk).setups.rules
    assert [effect(disk, rules, "bash", each) for each in ("git push", "npm publish .")] == ["deny", "deny"]


def test_cursors_servers_are_named_as_not_started_until_the_project_has_its_own(disk):
    servers = {"mcpServers": {"db": {"command": "db"}}}
    put(disk.project, {".cursor/mcp.json": servers})
    found = terms(disk, trusted=True)
    [warning] = found.warnings
    assert ".cursor/mcp.json" in warning and "Copy them to .mcp.json" in warning
    assert not declared_in(found).entries
    put(disk.project, {".mcp.json": servers})
    assert ".cursor" not in " ".join(terms(disk).warnings)
