"""Each folder of src/ uses only the folders that docs/architecture.md allows it."""

import re

from support.harness import ROOT


def test_includes_follow_the_table():
    rows = re.findall(
        r"^\| `(\w+)/` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M
    )
    allowed = {folder: set(re.findall(r"\w+", uses)) for folder, uses in rows}
    for file in (ROOT / "src").glob("*/*.[ch]"):
        folder = file.parent.name
        used = set(re.findall(r'#include "(\w+)/', file.read_text())) - {folder, "base", "engines"}
        assert "all" in allowed[folder] or used <= allowed[folder], file
