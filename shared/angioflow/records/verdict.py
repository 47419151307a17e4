"""A study's verdict is the worst of its findings'."""

from collections.abc import Iterable

from angioflow.records.study import Finding, Verdict


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    found = {finding.verdict for finding in findings}
    return "fail" if "fail" in found else "check" if "check" in found else "pass"
