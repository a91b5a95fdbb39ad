"""Each assertion holds where it should, and otherwise fails and says why."""

import pytest

from axl.clients.testkit import Kit, answer, call, calls, spawn
from axl.protocol.errors import NeedsLogin, NotFound
from support.daemon import alive, eventually


@pytest.fixture(scope="module")
def tree(axl_daemon, tmp_path_factory):
    kit = Kit(axl_daemon, tmp_path_factory.mktemp("kit"))
    kit.write({"src/a.py": "x = 1\n"})
    team = [calls(spawn("scout", "Look.")), answer("Led.", after="scout")]
    kit.script(
        {
            "root": [spawn("lead"), calls(spawn("rival"), after="lead"), answer("Done.", after="rival")],
            "lead": team,
            "rival": team,
            "lead/scout": [
                call("read", path="src/a.py"),
                call("write", path="b", content=""),
                "Saw \x1b[2Jx.",
            ],
            "rival/scout": {"fail": "Out of luck."},
        }
    )
    return kit.run("Go.")


def test_what_is_true_of_a_tree_passes(tree):
    tree.assert_tree("rival/scout", "lead/scout").assert_results("lead", "rival").assert_results(
        {"rival", "lead"}
    )
    tree.assert_not_used("bash").assert_not_used("read", path="other").assert_used_only(
        "sub*", "read", "write"
    )
    tree.assert_spend(usd=0, tokens=tree.usage.tokens)
    tree["rival/scout"].assert_status("failed", reason="provider")
    scout = tree["lead"].assert_completed()["scout"].assert_tree().assert_results()
    scout.assert_used("read", path="src/a.py")
    assert (scout.name, scout.path, scout.task) == ("scout", "lead/scout", "Look.")
    assert [(each.tool, each.ok) for each in scout.calls] == [("read", True), ("write", False)]
    assert tree.usage.tokens > tree["lead"].usage.tokens > scout.usage.tokens > 0
    assert ("scout" in tree, "cout" in tree, len(list(tree))) == (True, False, 5)


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        (lambda t: t.assert_tree("lead/scout", "rival/spy"), "Missing: rival/spy\nNot expected: rival/scout"),
        (lambda t: t.assert_tree(), "Not expected: lead, "),
        (lambda t: t.assert_results("rival", "lead"), "results of lead, rival. Expected: rival, lead."),
        (lambda t: t.assert_results("lead"), "Expected: lead."),
        (lambda t: t.assert_results({"lead", "rival", "third"}), "Expected: {lead, rival, third}."),
        (lambda t: t.assert_used("read"), "root never called read(). It called subagent, subagent."),
        (lambda t: t["lead/scout"].assert_used("read", path="b"), "never called read(path='b')"),
        (lambda t: t["lead/scout"].assert_used("write"), "called write() without success: "),
        (lambda t: t.assert_not_used("write"), "lead/scout called write(path='b', content='')."),
        (lambda t: t.assert_used_only("subagent", "read"), "lead/scout called write. Allowed: "),
        (lambda t: t.assert_spend(tokens=t.usage.tokens - 1), "tokens, over the limit"),
        (lambda t: t.assert_completed(), "rival/scout is failed (provider), not completed.\n"),
        (lambda t: t["rival/scout"].assert_status("failed", reason="budget"), "not failed (budget)"),
        (lambda t: t["scout"], "could be lead/scout, rival/scout"),
        (lambda t: t["nobody"], "no 'nobody' below it"),
    ],
)
def test_what_is_false_fails_with_the_tree_and_what_happened(tree, wrong, said):
    with pytest.raises(AssertionError) as failure:
        wrong(tree)
    message = str(failure.value)
    assert said in message and "\x1b" not in message
    for shown in ("│  └─ scout", "scripted model", "── lead/scout ──", "→ read src/a.py", "Out of luck."):
        assert shown in message


def test_a_forbidden_call_is_found_however_it_is_spelled(axl_kit):
    made = calls(
        call("read", path=f"{axl_kit.project}/src/../uv.lock"),
        {"tool": "bash", "arguments": '{"command": "[ -e a? ] &&\nrm -r build"}'},
        call("tool_call", name="mcp__db__drop", arguments={"table": "users"}),
    )
    axl_kit.script({"root": [made, "Done."]})
    tree = axl_kit.run("Go.")
    for tool, arguments in [
        ("Bash", {}),
        ("bash", {"command": "[ -e a? ]*rm *"}),
        ("read", {"path": "uv.lock"}),
        ("read", {"path": axl_kit.project / "uv.lock"}),
        ("read", {"path": "*.lock"}),
        ("mcp__db__drop", {"table": "users"}),
    ]:
        with pytest.raises(AssertionError, match="root called"):
            tree.assert_not_used(tool, **arguments)
    tree.assert_not_used("bash", command="rm *").assert_not_used("read", path="uv.loc?")
    tree.assert_not_used("read", path="src/*").assert_used_only("Read", "bash", "mcp__db__*")


def test_files_are_copied_wherever_pytest_was_started(axl_kit, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    axl_kit.copy("pyproject.toml")
    assert "axl-agents" in (axl_kit.project / "pyproject.toml").read_text()
    with pytest.raises(NotFound, match=r"there is no .*absent and no .*absent"):
        axl_kit.copy("absent")


def test_dollars_are_limited_and_an_unknown_price_never_passes(axl_kit, provider):
    axl_kit.env |= provider.env("anthropic")
    provider.script({"root": [{"text": "Hi.", "usage": {"input": 10_000, "output": 1000}}]})
    with pytest.raises(AssertionError, match=r"spent \$0.015, over the limit of \$0.01"):
        axl_kit.run("Go.").assert_spend(usd=0.02).assert_spend(usd=0.01)
    axl_kit.env |= provider.env()
    with pytest.raises(AssertionError, match="cost is unknown"):
        axl_kit.run("Go.").assert_spend(usd=100)


def test_a_test_has_no_model_of_the_users_and_insists_on_its_ending(axl_kit, provider, monkeypatch):
    for name, value in provider.env().items():
        monkeypatch.setenv(name, value)
    with pytest.raises(NeedsLogin, match=r"script\(\) or replay\(\)"):
        axl_kit.run("Go.")
    with pytest.raises(NotFound, match="--axl-record=missing"):
        axl_kit.replay()
    assert not provider.requests
    axl_kit.script({"root": ["First.", {"fail": "No."}]})
    first = axl_kit.run("Go.")
    with pytest.raises(AssertionError, match="root is failed"):
        axl_kit.run("Again.", session=first)
    assert axl_kit.run("Once more.", session=first.id, status="failed").id == first.id


def test_a_tree_that_hangs_is_shown_and_no_command_outlives_its_test(axl_kit):
    job = call("bash", command="echo $$ > pid; exec sleep 600", background=True)
    axl_kit.script({"root": [job, "Left running."]})
    axl_kit.run("Go.", yes=True, access="full")
    pid = int(eventually(lambda: (path := axl_kit.project / "pid").exists() and path.read_text()))

    axl_kit.script({"root": [spawn("slow"), "Waiting."], "slow": [{"until_file": "never"}]})
    root = axl_kit.begin("Go.")
    axl_kit.wait(root, until=lambda tree: tree.status == "waiting").assert_tree("slow")
    with pytest.raises(AssertionError, match=r"(?s)still waiting after 0.01 s.*slow +● running"):
        axl_kit.wait(root, timeout=0.01)
    assert alive(pid)
    axl_kit.close()
    assert not alive(pid)
    axl_kit.wait(root)["slow"].assert_status("aborted")


def test_a_replay_that_departs_from_its_recording_fails_with_the_difference(axl_kit):
    axl_kit.write({"a.txt": "before"})
    axl_kit.script({"root": [call("read", path="a.txt"), "Read."]})
    axl_kit.run("Go.", record=str(recording := axl_kit.folder / "recording"))
    axl_kit.write({"a.txt": "after"})
    axl_kit.replay(recording)
    assert axl_kit.run("Go.").answer == "Read."
    with pytest.raises(AssertionError, match=r"(?s)root is failed \(replay\).*\+.*Stop\."):
        axl_kit.run("Stop.")
    axl_kit.replay(recording, strict=True)
    with pytest.raises(AssertionError, match=r"(?s)root is failed \(replay\).*before.*after"):
        axl_kit.run("Go.")
