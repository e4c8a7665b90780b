"""Keeps each client's latest runs of each shape in a file, so that one can be run again alone."""

import collections
import json
import statistics
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shapes import SHAPES
from trial import Outcome


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        saved: list[dict[str, Any]] = json.loads(path.read_text()) if path.exists() else []
        # Runs of a shape that has since changed cannot be compared with new ones.
        current = [asdict(shape) for shape in SHAPES.values()]
        self.entries = {
            (e["client"], e["shape"]["name"]): e for e in saved if e["shape"] in current
        }

    def start(self, client: str, version: str, shape: str) -> None:
        """Forgets the earlier runs."""
        self.entries[client, shape] = {
            "client": client,
            "version": version,
            "date": time.strftime("%Y-%m-%d"),
            "shape": asdict(SHAPES[shape]),
            "runs": [],
        }

    def add(self, client: str, shape: str, outcome: Outcome) -> None:
        self.entries[client, shape]["runs"].append(asdict(outcome))
        unfinished = self.path.with_suffix(".new")
        unfinished.write_text(json.dumps(list(self.entries.values()), indent=1))
        unfinished.replace(self.path)

    def runs(self, client: str, shape: str) -> list[Outcome]:
        return [Outcome(**run) for run in self.entries.get((client, shape), {}).get("runs", [])]

    def median(self, client: str, shape: str, figure: str) -> float | None:
        values = [run.figures[figure] for run in self.runs(client, shape) if figure in run.figures]
        return statistics.median(values) if values else None

    def notes(self, client: str, shape: str) -> list[str]:
        runs = self.runs(client, shape)
        counts = collections.Counter(note for run in runs for note in run.notes)
        return [
            note if count == len(runs) else f"in {count} of {len(runs)} runs, {note}"
            for note, count in counts.items()
        ]

    def versions(self, client: str) -> dict[str, list[str]]:
        """The shapes that each version ran on each day."""
        shapes = collections.defaultdict(list)
        for (name, shape), entry in self.entries.items():
            if name == client:
                shapes[f"{entry['version']}, {entry['date']}"].append(shape)
        return shapes
