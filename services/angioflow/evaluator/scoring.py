"""Score predictions against one truth, in every setting that the two label sets allow."""

from typing import NamedTuple

import numpy as np

from angioflow.evaluator.label_maps import LabelMap
from angioflow.evaluator.metrics import (
    METRICS,
    Ruler,
    Shape,
    metric_column,
    recall_metrics,
    two_sided_metrics,
)
from angioflow.evaluator.radius import BANDS, radius_bands
from angioflow.evaluator.request import EvaluationSettings
from angioflow.evaluator.targets import answer_to, targets_of
from angioflow.imaging.volume import Floats, Grid
from angioflow.records.label_sets import TOPCOW
from angioflow.records.labels import LabelSet
from angioflow.records.scores import Caveat, Setting

# What the two challenges charge for a vessel that is missing from one side.
_TOPCOW_MISSED_MM, _TOPBRAIN_MISSED_MM = 90.0, 290.0


class Score(NamedTuple):
    setting: Setting
    structure: str
    metric: str
    value: float
    caveat: Caveat | None


def is_partial(label_set: LabelSet, settings: EvaluationSettings) -> bool:
    declared = settings.partial_truth
    return label_set.structures == TOPCOW.structures if declared is None else declared


def missed_mm(label_set: LabelSet, settings: EvaluationSettings) -> float:
    topcow = label_set.structures == TOPCOW.structures
    return settings.missed_mm or (_TOPCOW_MISSED_MM if topcow else _TOPBRAIN_MISSED_MM)


def _ruler(grid: Grid, label_set: LabelSet, settings: EvaluationSettings) -> Ruler:
    missed = missed_mm(label_set, settings)
    if settings.unit == "voxels":
        return Ruler(np.eye(3), settings.tolerance, missed / float(grid.spacing_zyx_mm.min()))
    return Ruler(grid.index_to_lps[:3, :3].T, settings.tolerance, missed)


class _Shapes(dict[frozenset[int], Shape]):
    """The structures of a label map, each made once however many settings ask for it."""

    def __init__(self, labels: LabelMap, ruler: Ruler) -> None:
        self._labels, self._ruler = labels, ruler

    def of(self, values: frozenset[int]) -> Shape:
        values &= self._labels.distinct
        if values not in self:
            self[values] = Shape(self._labels.select(values), self._ruler)
        return self[values]


class Scorer:
    """Holds all the work on one truth. Several threads may call `score` at once."""

    def __init__(self, truth: LabelMap, label_set: LabelSet, settings: EvaluationSettings) -> None:
        self._settings = settings
        self._partial = is_partial(label_set, settings)
        self._ruler = _ruler(truth.grid, label_set, settings)
        shapes = _Shapes(truth, self._ruler)
        targets = targets_of(label_set, settings.merge_sides)
        self._truths = {target: shapes.of(target.values) for target in targets}
        self._classes = {t.name: t for t in targets if t.setting == "artery_vein"}
        by_radius = self._classes.values() or targets[:1]
        self._bands = {target: radius_bands(self._truths[target].voxels) for target in by_radius}

    def centreline_mm(self, vessel: str) -> Floats:
        """The centreline of the true arteries or veins; empty if the truth has none."""
        if vessel not in self._classes:
            return np.empty((0, 3))
        shape = self._truths[self._classes[vessel]]
        return shape.voxels[shape.central].points_mm()

    def score(self, prediction: LabelMap, label_set: LabelSet) -> list[Score]:
        """`prediction` lies on the truth's grid."""
        shapes, scores = _Shapes(prediction, self._ruler), []
        for target, truth in self._truths.items():
            values, coarser = answer_to(target, label_set, self._settings.merge_sides)
            predicted = shapes.of(values)
            found = predicted.reach_from(truth)
            metrics = recall_metrics(found)
            if not coarser:
                metrics |= two_sided_metrics(found, truth.reach_from(predicted))
            scores += self._rows(target.setting, target.name, metrics, coarser)
            for index, band in enumerate(BANDS if target in self._bands else ()):
                metrics = recall_metrics(found, self._bands[target] == index)
                scores += self._rows("radius", f"{target.name}, {band}", metrics, coarser)
        return scores

    def _rows(
        self, setting: Setting, structure: str, metrics: dict[str, float], coarser: bool
    ) -> list[Score]:
        rows = []
        for name, value in metrics.items():
            caveat: Caveat | None = "coarser_prediction" if coarser else None
            if self._partial and not METRICS[name].recall:
                caveat = "partial_truth"
            column = metric_column(name, self._settings.unit)
            rows.append(Score(setting, structure, column, value, caveat))
        return rows
