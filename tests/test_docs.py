import re
from pathlib import Path

from axl.protocol.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_guide_lists_exactly_the_settings():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/guides/settings.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == set(Settings.model_fields)


def test_every_link_leads_somewhere_and_the_readme_names_every_guide():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if page.name not in readme] == []
