import pytest

from axl.protocol.errors import BadConfiguration
from axl.protocol.home import Home


def test_a_home_is_made_private(tmp_path):
    home = Home(tmp_path / "h")
    home.sessions.mkdir(mode=0o755, parents=True)
    home.prepare()
    assert {path.stat().st_mode & 0o777 for path in (home.path, home.sessions, home.sockets)} == {0o700}


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadConfiguration, match=r"file.*AXL_HOME"):
        Home(tmp_path / "file").prepare()


def test_long_homes_have_short_sockets_of_their_own(tmp_path):
    one, two = (Home(tmp_path / ("ü" * 100) / name).socket for name in "ab")
    assert one != two
    assert len(bytes(one)) < 104


def test_every_way_to_name_a_home_finds_the_same_daemon(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    names = ["real", "link", "real/../real/"]
    assert {Home.locate({"AXL_HOME": f"{tmp_path}/{name}"}) for name in names} == {Home(tmp_path / "real")}
