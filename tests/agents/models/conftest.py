import socket

import pytest

from axl.agents.models.source import ModelSource
from axl.protocol.home import Home


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    home.prepare()
    return home


@pytest.fixture
async def source(home):
    source = ModelSource(home)
    yield source
    await source.aclose()


@pytest.fixture(params=["openai", "anthropic"])
def wire(request):
    return request.param


@pytest.fixture
def closed_url():
    """Bound, so that nobody else takes the port, but not listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
