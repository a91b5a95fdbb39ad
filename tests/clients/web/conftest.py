import pytest

from support.daemon import Axl
from support.web import Web


@pytest.fixture(scope="module")
def web(shared_home, tmp_path_factory):
    """One gateway for a module. `web.axl.script` replaces the script that its sessions run."""
    axl = Axl(shared_home, tmp_path_factory.mktemp("web"))
    axl.script({"*": [{"text": "Done."}]})
    axl.env["AXL_NETWORK"] = "true"
    with Web(axl, "--subagent-panes", "headless") as running:
        yield running
