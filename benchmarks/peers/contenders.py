"""Axl and its peers: how each is installed, pointed at the loopback model, and started."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools" / "peers"
MODULES = TOOLS / "npm" / "node_modules"
PATH = f"{TOOLS / 'node' / 'bin'}:{os.environ['PATH']}"
PACKAGES = ("@openai/codex", "opencode-ai", "@opencode-ai/plugin", "@earendil-works/pi-coding-agent")


def run(*argv, **env):
    subprocess.run(argv, env=os.environ | {"PATH": PATH} | env, stdout=sys.stderr, check=True)


def install_peers():
    """The peers from npm, once."""
    node = shutil.which("node", path=PATH)
    if not node or int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) < 22:
        if not shutil.which("micromamba"):
            sys.exit("pi needs Node 22 or newer. Install it, or micromamba to fetch it with.")
        channel = ("--override-channels", "--channel", "conda-forge")
        run("micromamba", "create", "--yes", "--quiet", "--prefix", TOOLS / "node", *channel, "nodejs>=22")
    if not all((MODULES / package).exists() for package in PACKAGES):
        run("npm", "install", "--prefix", MODULES.parent, "--ignore-scripts", "--no-audit", *PACKAGES)


def install():
    """The peers, and Axl from this checkout: each time, not editable, and on the Python that runs this."""
    install_peers()
    uv = shutil.which("uv") or ROOT / ".tools" / "uv" / "bin" / "uv"
    flags = ("--quiet", "--frozen", "--no-dev", "--no-editable", "--reinstall-package", "axl-agents")
    # setuptools would pack whatever an earlier build left there.
    shutil.rmtree(ROOT / "build", ignore_errors=True)
    run(
        uv,
        "sync",
        "--project",
        ROOT,
        "--python",
        Path(sys.executable).resolve(),
        *flags,
        UV_PROJECT_ENVIRONMENT=str(TOOLS / "axl"),
    )


class Contender:
    """One tool, with a home and a git project of its own."""

    def __init__(self, folder, url):
        self.home, self.project = folder / self.name / "home", folder / self.name / "project"
        self.home.mkdir(parents=True)
        subprocess.run(["git", "init", "--quiet", self.project], check=True)
        self.env = {"PATH": PATH, "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.configure(url)

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def start(self, *argv):
        return subprocess.Popen(
            argv,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def version(self):
        return self.start(self.terminal[0], "--version").communicate()[0].split()[-1]

    def processes(self):
        """All that it started, however they detached: nothing else has this HOME."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home) and process.name()[:4] != "tmux":
                    found.append(process)
        return found

    def stop(self):
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in (left := self.processes()):
                with suppress(psutil.Error):
                    end(process)
            psutil.wait_procs(left, timeout=0.5 if end is psutil.Process.kill else 3)


class Axl(Contender):
    name = "Axl"
    python = TOOLS / "axl" / "bin" / "python"
    terminal = (TOOLS / "axl" / "bin" / "axl", "--subagent-panes", "tmux")

    def configure(self, url):
        self.env["AXL_HOME"] = str(self.home / "axl")
        self.write("axl/config.toml", f'model = "openai/mock"\nbase_url = "{url}"\napi_key = "x"\n')

    def headless(self, prompt):
        return self.terminal[0], "run", "--subagent-panes", "headless", prompt


class Codex(Contender):
    name = "Codex"
    terminal = (MODULES / ".bin" / "codex",)

    def configure(self, url):
        unused = ("plugins", "apps", "api_key_model_discovery", "model_catalog_lookup", "daemon_updates")
        self.write(
            ".codex/config.toml",
            f"""
            model = "mock"
            model_provider = "mock"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            model_providers.mock = {{ name = "mock", base_url = "{url}", wire_api = "responses" }}
            features = {{ {", ".join(f"{feature} = false" for feature in unused)} }}
            agents = {{ max_concurrent_threads_per_session = 12, max_depth = 2 }}
            projects."{self.project}".trust_level = "trusted"
            """,
        )

    def headless(self, prompt):
        return *self.terminal, "exec", prompt


class OpenCode(Contender):
    name = "OpenCode"

    def configure(self, url):
        # Its install script would pick this program, and link it.
        self.terminal = (min(MODULES.glob("opencode-*-*/bin/opencode"), key=lambda path: len(str(path))),)
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url, "apiKey": "x"}}
        config = {
            "model": "mock/mock",
            "autoupdate": False,
            "share": "disabled",
            "enabled_providers": ["mock"],
            "subagent_depth": 2,
            "agent": {"general": {"permission": {"task": "allow"}}},
            "provider": {"mock": provider | {"models": {"mock": {}}}},
        }
        self.write(".config/opencode/opencode.json", json.dumps(config))
        # Without its plugin package here, it tries to install that at each start.
        for name in ("node_modules", "package.json", "package-lock.json"):
            (self.home / ".config" / "opencode" / name).symlink_to(MODULES.parent / name)
        for what in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
            self.env[f"OPENCODE_DISABLE_{what}"] = "1"

    def headless(self, prompt):
        return *self.terminal, "run", "--title", "t", prompt


class Pi(Contender):
    name = "pi"
    terminal = (MODULES / ".bin" / "pi", "--model", "mock/mock")

    def configure(self, url):
        self.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "x", "models": [{"id": "mock"}]}
        self.write(".pi/agent/models.json", json.dumps({"providers": {"mock": provider}}))
        self.write(
            ".pi/agent/agents/w.md", "---\nname: w\ndescription: Works\nmodel: mock/mock\n---\nWork.\n"
        )
        # pi delegates through an extension that it ships as an example.
        example = MODULES / PACKAGES[-1] / "examples" / "extensions" / "subagent"
        (extension := self.home / ".pi" / "agent" / "extensions" / "subagent").mkdir(parents=True)
        for name in ("index.ts", "agents.ts"):
            (extension / name).symlink_to(example / name)

    def headless(self, prompt):
        return *self.terminal, "-p", prompt


CONTENDERS = (Axl, Codex, OpenCode, Pi)
