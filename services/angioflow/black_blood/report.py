"""The page for one black-blood scan."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from angioflow.imaging.volume import Volume
from angioflow.records.lsa import LSA, Measures, Side
from angioflow.records.study import Finding
from angioflow.records.verdict import verdict_of
from angioflow.reporting.page import Section, banner, table, write_page
from angioflow.reporting.scan_report import branches_of, label_sections
from angioflow.vessels.graph import Forest

_COLUMNS = ("stems", "branches", "length, mm", "tortuosity", "radius, mm", "fragments")


def write_report(
    path: Path,
    study: str,
    origin: str,
    *,
    image: Volume,
    labels: Volume,
    forest: Forest,
    measures: Mapping[Side, Measures],
    findings: Sequence[Finding],
    correctable: bool,
) -> None:
    """`origin` says where the labels come from."""
    counts = Section(
        "Lenticulostriate arteries",
        "A stem leaves the parent artery, and a branch leaves a stem or another branch. A fragment "
        "reaches neither, and counts for length alone. The radius is the label's, which is never "
        "thinner than a voxel.",
        [table(("side", *_COLUMNS), ([side, *dict(m).values()] for side, m in measures.items()))],
    )
    sections = label_sections(
        image,
        labels,
        LSA,
        branches_of({LSA.name: forest}, LSA),
        study=study if correctable else None,
        dark_vessels=True,
    )
    verdict = verdict_of(findings)
    top = banner(f"Verdict: {verdict}", [*(f.message for f in findings), origin], tone=verdict)
    write_page(path, f"Scan {study}", [counts, *sections], top=top)
