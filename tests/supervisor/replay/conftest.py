import pytest

from support.daemon import Axl


@pytest.fixture
def elsewhere(shared_home, tmp_path):
    """Each call gives another user, with no model and no key, in another folder."""
    made = []

    def another(name="other"):
        made.append(Axl(shared_home, tmp_path / f"{name}-{len(made)}"))
        return made[-1]

    return another
