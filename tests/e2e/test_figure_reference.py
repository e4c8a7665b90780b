"""docs/metrics.md defines every figure in the words of the figure table."""

import json
import re

from support.harness import ROOT


def test_the_reference_has_every_row_of_the_figure_table(dyno):
    page = dyno(f"report {ROOT}/tests/fixtures/format-1/run --format html").stdout
    figures = json.loads(re.search(r'id="analysis">(.*?)</script>', page)[1])["figures"]
    rows = ["| Key | Definition | In `--slo` |", "|---|---|---|"]
    for row in figures:
        term = f"`{row['slo_term']}` " if row["slo_term"] else ""
        rows.append(f"| `{row['key']}` | {row['definition']} | {term}|")
    table = "\n".join(rows)
    is_current = f"\n{table}\n\n" in (ROOT / "docs/metrics.md").read_text()
    assert is_current, f"Put this table into docs/metrics.md:\n\n{table}"
