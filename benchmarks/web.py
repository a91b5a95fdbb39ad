"""The web page: from a provider's token to the page's DOM, with 12 children streaming over HTTP."""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import provider as loopback
from support.daemon import Axl, eventually, spawn
from support.web import Web, chromium

# The provider streams word by word only below 2,000 characters.
TOKENS, PER_SECOND = 280, 40
LEADS = {lead: [f"{lead}{letter}" for letter in "xyz"] for lead in "abc"}
CHILDREN = [*LEADS, *(name for names in LEADS.values() for name in names)]
TOKEN = r"[a-z]+_\d+"

OBSERVER = f"""() => {{
  window.seen = {{}};
  new MutationObserver((records) => {{
    const now = Date.now();
    for (const record of records)
      for (const node of record.type === "characterData" ? [record.target] : record.addedNodes)
        for (const token of node.textContent.match(/{TOKEN}/g) ?? []) seen[token] ??= now;
  }}).observe(document.getElementById("view"), {{ subtree: true, childList: true, characterData: true }});
}}"""


def stream(name, gate):
    """Paragraphs of 40 tokens, which start when all twelve are ready."""

    def reply(_):
        eventually(gate.exists, 120)
        words = (f"{name}_{n} " + "\n\n" * (n % 40 == 39) for n in range(TOKENS))
        return {"text": "".join(words), "pace": 1 / PER_SECOND, "hold": "end"}

    return reply


def time_tokens():
    """When the provider wrote each token."""
    sent, write = {}, loopback._Handler._chunk

    def timed(handler, text, last=False):
        if token := re.search(f'"content": "({TOKEN})', text):
            sent[token[1]] = time.time() * 1000
        write(handler, text, last)

    loopback._Handler._chunk = timed
    return sent


def cpu(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def measure(axl, provider, gate):
    sent = time_tokens()
    with Web(axl, "--subagent-panes", "headless") as web, chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(web.link)
        page.fill("#draft", "Go")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Tiles").click()
        page.locator(".tile").nth(len(CHILDREN) - 1).wait_for(timeout=90_000)
        eventually(lambda: sum(each.agent in CHILDREN for each in provider.open_requests) == len(CHILDREN))
        page.evaluate(OBSERVER)
        processes = {"gateway": web.process.pid, "daemon": axl.status().pid}
        before, began = {name: cpu(pid) for name, pid in processes.items()}, time.monotonic()
        gate.touch()
        eventually(lambda: len(sent) == TOKENS * len(CHILDREN))
        last = [f"{name}_{TOKENS - 1}" for name in CHILDREN]
        eventually(lambda: page.evaluate("last => last.every(token => seen[token])", last))
        seconds, seen = time.monotonic() - began, page.evaluate("seen")
        shares = [f"{name} {(cpu(pid) - before[name]) / seconds:.0%}" for name, pid in processes.items()]
        delays = [seen[token] - at for token, at in sent.items()]
        cuts = statistics.quantiles(delays, n=100)
        print(f"{len(delays):,} tokens from {len(CHILDREN)} children, {PER_SECOND} a second each")
        print(f"provider to DOM: p50 {cuts[49]:.0f} ms, p95 {cuts[94]:.0f} ms, most {max(delays):.0f} ms")
        print(f"share of one core: {', '.join(shares)}")
        print(f"gateway memory: {psutil.Process(web.process.pid).memory_info().rss / 2**20:.0f} MiB")


def main():
    with tempfile.TemporaryDirectory(prefix="axl-") as folder, loopback.Provider() as provider:
        axl, gate = Axl(Path(folder) / "home", Path(folder)), Path(folder) / "go"
        axl.env |= provider.env()
        agents = {name: [stream(name, gate)] for name in CHILDREN}
        for lead, names in LEADS.items():
            agents[lead].insert(0, {"calls": [spawn(name) for name in names]})
        provider.script(
            {"root": [{"calls": [spawn(lead) for lead in LEADS]}, {"text": "Waiting."}], **agents}
        )
        try:
            measure(axl, provider, gate)
        finally:
            axl.stop()


if __name__ == "__main__":
    main()
