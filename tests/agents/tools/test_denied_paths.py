import pytest

from axl.agents.instructions import Instructions
from axl.policies.denied import DeniedPaths
from axl.protocol.errors import BadConfiguration
from axl.protocol.layers import read_layers
from axl.supervisor.config.terms import read_terms
from support.repository import git, put, repository

PATTERNS = ".env*, !.env.example, /keys/, **/deep/*.pem, ~/diary"
DENIED = (".env", "web/.env.local", "keys/a", "web/deep/b.pem", "../user/diary")


@pytest.fixture(autouse=True)
def files(project, user):
    for name in (*DENIED, ".env.example", "web/keys/a"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("word private\n" if name in DENIED else "word public\n")
    (project / "link").symlink_to(".env")


@pytest.mark.parametrize("access", ["write", "full"])
async def test_no_file_tool_reaches_a_denied_path(agents, project, access):
    agent = agents(deny_paths=PATTERNS, access=access)
    for name in (*DENIED, "link", "web/../.env", "keys/absent"):
        assert "deny_paths" in await agent.refused("read", path=name)
        assert "deny_paths" in await agent.refused("write", path=name, content="x")
        assert "deny_paths" in await agent.refused("edit", path=name, old="word", new="x")
        assert "deny_paths" in await agent.refused("grep", path=name, pattern="word")
    found = await agent.ok("grep", pattern="word", path="..", ignored=True)
    assert found == ".env.example:1:word public\nweb/keys/a:1:word public"
    assert await agent.ok("grep", pattern="private") == await agent.ok("grep", pattern="absent")
    assert await agent.ok("find", glob=".env*") == ".env.example\n[Hidden from this session: 2 files.]"


async def test_a_command_cannot_read_change_or_uncover_one(agents, project):
    agent = agents(deny_paths=PATTERNS)
    tries = "mv web w; mv .env e; ln .env hard; echo x > .env; rm -rf keys; cat link ~/diary; grep -r word ."
    said = (await agent.call("bash", command=tries)).text
    assert "private" not in said
    assert said.count("public") == 2
    assert [(project / name).read_text() for name in DENIED] == ["word private\n"] * 5
    assert not agent.context.warnings


async def test_people_are_told_that_a_command_with_no_sandbox_is_not_held(agents):
    await (agent := agents(deny_paths=PATTERNS, sandbox="off")).ok("bash", command="true")
    assert "deny_paths" in agent.context.warnings[0]


def test_a_project_adds_to_the_users_patterns_with_no_trust_and_lifts_none(project, home, user):
    home.config.write_text('deny_paths = [".env"]')
    (project / ".axl").mkdir()
    (project / ".axl/config.toml").write_text('deny_paths = ["!.env", "keys/"]\nafter_edit = {"*" = "x"}')
    (project / "AGENTS.md").write_text("See @.env and @keys/a and @.env.example")
    found = Instructions(project, home, {"HOME": str(user)})
    assert ["public" in text for text in found.standing()] == [False, True]
    assert len([warning for warning in found.warnings if "deny_paths" in warning]) == 2
    settings = read_terms(home, project, {}).settings
    assert (settings.deny_paths, settings.after_edit) == (("!.env", "keys/", ".env"), {})


@pytest.mark.parametrize(
    "pattern",
    ["../other", "#keys", "$HOME/keys", "keys\\a", "keys//a", "keys/.", "~", "a\nb", "[a-", "[z-a]"],
)
def test_a_pattern_that_would_match_nothing_is_refused(project, home, pattern):
    with pytest.raises(BadConfiguration, match=r"(?s)in the environment: '.*not a \.gitignore pattern"):
        read_layers(home, project, {"AXL_DENY_PATHS": pattern})


async def test_the_sandbox_hides_a_denied_file_in_gits_own_folder(agents, project):
    put(repository(project), {".git/token": "private"})
    assert "private" not in await agents(deny_paths=".git/token").ok("bash", command="cat .git/token")


async def test_git_in_the_sandbox_neither_shows_nor_records_a_denied_file(agents, project):
    odd, big = 'keys/in/"a b" [1]', "private\n" * 5000
    put(project, {odd: "private\n", "keys/big": big, '.env "x" [1]': "private\n"})
    (project / "keys/a").chmod(0o755)
    (project / "keys/link").symlink_to("a")
    repository(project, {"work": "1\n", ".gitattributes": "* text=auto diff\n"})
    put(project, {"web/.env.local": "private, and not committed\n", ".env.new": "private\n"})
    put(project, {".git/info/exclude": "*.log", "a.log": ""})
    agent = agents(deny_paths=PATTERNS)
    looks = "git diff; git log -p; git grep word HEAD; cat .env keys/a"
    saves = "git commit -qam Two && echo 3 > work && git add -A && git commit -qm Three"
    assert "private" not in await agent.ok("bash", command=f"echo 2 > work; {looks}; {saves}")
    assert git(project, "diff", "--name-only", "HEAD~2", "HEAD") == "work\n"
    stashes = "echo 4 > work && git stash -qu && git stash pop -q && git status --short"
    assert await agent.ok("bash", command=stashes) == " M work"
    assert git(project, "status", "--short") == " M web/.env.local\n M work\n?? .env.new\n"
    assert (project / ".git/info/exclude").read_text() == "*.log"


@pytest.mark.parametrize(
    "pattern",
    ["keys/**", "keys/*", "./keys/", "**/deep/", "web/**/*.pem", "*.[pP]em", "?env", "*", "/*/*/", ".env "],
)
def test_the_walk_finds_all_that_a_pattern_covers_and_judges_little_else(project, monkeypatch, pattern):
    put(project, {f"other/{number}.txt": "" for number in range(50)})
    denied = DeniedPaths(((pattern,),), (project,))
    files = (path for path in project.rglob("*") if path.is_file())
    covered, judged, covers = [path for path in files if denied.covers(path)], [], DeniedPaths.covers
    monkeypatch.setattr(DeniedPaths, "covers", lambda self, path: judged.append(path) or covers(self, path))
    found = set(denied.existing())
    assert covered and all(found.intersection((path, *path.parents)) or path.is_symlink() for path in covered)
    assert len(judged) < 20 or pattern == "/*/*/"
