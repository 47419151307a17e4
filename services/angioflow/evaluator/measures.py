"""How well measurements from a prediction, such as a count or a length, agree with the truth's."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from angioflow.evaluator.cases import CaseResult
from angioflow.evaluator.statistics import mean_interval
from angioflow.imaging.volume import Floats
from angioflow.records.base import Model

# Any two points lie on a line.
_LEAST_FOR_CORRELATION = 3


class Measured(NamedTuple):
    case: str
    patient: str
    model: str
    quantity: str
    truth: float
    value: float | None
    """None where the prediction leaves it undefined, as an empty one does a radius."""


class Agreement(Model):
    """Over the cases that have a value. Each patient weighs the same, but for the correlation."""

    quantity: str
    model: str
    cases: int
    undefined: int
    """Further cases, which have a true value alone."""
    true_mean: float | None = None
    bias: float | None = None
    """The prediction's value less the truth's."""
    low: float | None = None
    high: float | None = None
    mean_absolute_error: float | None = None
    exact: float | None = None
    """For a count: the share of cases in which it is right."""
    correlation: float | None = None
    """Pearson's, over cases; None if either side does not vary."""
    undertrained: bool


def measured_in(results: Sequence[CaseResult], models: Sequence[str]) -> list[Measured]:
    """What the truth has a value for, of each model that was measured at all."""
    measured = [m for m in models if any(m in result.case.measures for result in results)]
    return [
        Measured(r.case.name, r.unit, model, name, truth, r.case.measures.get(model, {}).get(name))
        for r in results
        for model in measured
        for name, truth in r.case.true_measures.items()
    ]


def agreements_of(measured: Sequence[Measured], undertrained: Collection[str]) -> list[Agreement]:
    groups: dict[tuple[str, str], list[Measured]] = defaultdict(list)
    for each in measured:
        groups[each.quantity, each.model].append(each)
    not_counts = {m.quantity for m in measured if m.truth % 1 or (m.value or 0) % 1}
    agreements = []
    for (quantity, model), group in groups.items():
        known = [each for each in group if each.value is not None]
        agreement = Agreement(
            quantity=quantity,
            model=model,
            cases=len(known),
            undefined=len(group) - len(known),
            undertrained=model in undertrained,
            **(_statistics(known, is_count=quantity not in not_counts) if known else {}),
        )
        agreements.append(agreement)
    return agreements


def _statistics(known: Sequence[Measured], *, is_count: bool) -> dict[str, float | None]:
    truth, value = np.array([(each.truth, each.value) for each in known], float).T
    _, patient = np.unique([each.patient for each in known], return_inverse=True)

    def by_patient(values: Floats) -> Floats:
        return np.bincount(patient, values) / np.bincount(patient)

    errors = value - truth
    low, high = mean_interval(by_patient(errors)) or (None, None)
    varied = len(known) >= _LEAST_FOR_CORRELATION and np.ptp(truth) and np.ptp(value)
    return {
        "true_mean": fmean(by_patient(truth)),
        "bias": fmean(by_patient(errors)),
        "low": low,
        "high": high,
        "mean_absolute_error": fmean(by_patient(np.abs(errors))),
        "exact": fmean(by_patient(errors == 0)) if is_count else None,
        "correlation": float(np.corrcoef(truth, value)[0, 1]) if varied else None,
    }
