import pytest
from hypothesis import HealthCheck, settings

from support.daemon import Axl

settings.register_profile(
    "axl", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("axl")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared_home(axl_daemon):
    """One daemon serves most tests, since each new one pays seconds to import LiteLLM."""
    return axl_daemon.home.path


@pytest.fixture
def axl(shared_home, tmp_path):
    """A project and an environment of the test's own, on a running daemon that other tests use too."""
    return Axl(shared_home, tmp_path)


@pytest.fixture
def own_axl(tmp_path):
    """An empty home with no daemon yet, for tests that start, stop, kill or count."""
    own = Axl(tmp_path / "home", tmp_path)
    with own.daemon:
        yield own


@pytest.fixture
def provider():
    from support.provider import Provider

    with Provider() as server:
        yield server


@pytest.fixture
def tmux(tmp_path):
    from support.tmux import Tmux

    with Tmux(tmp_path) as server:
        yield server
