from axl.policies.repository import find_repository
from support.repository import repository


def test_a_git_folder_with_no_head_above_a_workspace_is_passed_over_as_git_does(tmp_path):
    top = repository(tmp_path / "project", {"lib/app/a.txt": "a"})
    (top / "lib/.git/hooks").mkdir(parents=True)
    assert find_repository(top / "lib/app").top == top
    assert find_repository(top / "lib").top == top / "lib"
