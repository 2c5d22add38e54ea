from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_no_folder_has_more_than_15_modules():
    modules = (path for package in ("negotiator", "protocol") for path in (ROOT / package).rglob("[!_]*.py"))
    sizes = Counter(str(path.parent.relative_to(ROOT)) for path in modules)

    assert {folder: size for folder, size in sizes.items() if size > 15} == {}
