"""The pytest plugin. Every pytest run beside Axl loads it, so it imports nothing of Axl until a test asks."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pluggy import Result

    from .daemon import PrivateDaemon
    from .kit import Kit


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("axl_timeout", "Seconds that a tree of Axl's agents may take in a test.", default="60")


@pytest.fixture(scope="session")
def axl_daemon(tmp_path_factory: pytest.TempPathFactory) -> Iterator["PrivateDaemon"]:
    """A running Axl daemon on an empty home. The tests of one pytest process share it."""
    from .daemon import PrivateDaemon

    with PrivateDaemon(tmp_path_factory.mktemp("axl") / "home") as daemon:
        daemon.start()
        yield daemon


@pytest.fixture
def axl_kit(
    axl_daemon: "PrivateDaemon", tmp_path_factory: pytest.TempPathFactory, pytestconfig: pytest.Config
) -> Iterator["Kit"]:
    """A scratch project in which to run Axl's agents, with a scripted or a recorded model."""
    from .kit import Kit

    kit = Kit(axl_daemon, tmp_path_factory.mktemp("axl"), timeout=float(pytestconfig.getini("axl_timeout")))
    yield kit
    kit.close()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: "pytest.CallInfo[None]"
) -> Generator[None, "Result[pytest.TestReport]", None]:
    """A plain `assert` that fails shows the tree too."""
    outcome = yield
    if call.when != "call" or not call.excinfo or "axl_kit" not in getattr(item, "funcargs", ()):
        return
    from .agent import Mismatch

    if not isinstance(call.excinfo.value, Mismatch):
        kit: Kit = vars(item)["funcargs"]["axl_kit"]
        outcome.get_result().sections += [("Axl's tree", tree.story()) for tree in kit.trees.values()]
