"""What the values in label files mean, when the user has not said."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from angioflow.evaluator.cohort import Case
from angioflow.evaluator.label_maps import LabelMap, listed, on_truth_grid, read_label_map
from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import BINARY
from angioflow.records.labels import ARTERY, ARTERY_VEIN, VEIN, LabelSet
from angioflow.stage.progress import report_progress

_CLASS_VALUES = {ARTERY, VEIN}
# Where prediction and truth overlap, a model with the truth's labels that gave just one or two of
# them agrees nearly everywhere. A coarser model's 1 lies on other labels too.
_LITERAL_AGREEMENT = 0.98


def guess_truth_labels(cases: Sequence[Case]) -> LabelSet:
    """Binary if all files hold one value, else artery and vein. More values need a name."""
    seen: set[int] = set()
    for path, labels in _readable(list(dict.fromkeys(case.truth.path for case in cases))):
        seen |= labels.distinct
        if seen == _CLASS_VALUES:
            return ARTERY_VEIN
        if len(seen) > 1:
            raise BadInputError(
                f"The truth holds the labels {listed(seen)}, whose meaning is unknown. Name it "
                "with --labels topbrain, topcow, dynavessel, binary or a dataset.json.",
                source=path,
                code="labels",
            )
    return ARTERY_VEIN if seen == {VEIN} else BINARY


def guess_prediction_labels(cases: Sequence[Case], model: str, truth_set: LabelSet) -> LabelSet:
    """The truth's label set, unless all of a model's files together show a coarser one."""
    known = {structure.value for structure in truth_set.structures}
    seen: set[int] = set()
    for _, labels in _readable([case.predictions[model] for case in cases]):
        seen |= labels.distinct
        if truth_set == BINARY and len(seen) > 1:
            # Under any other set, a value that should not be there is named as unknown.
            return ARTERY_VEIN
        if len(seen) > 1 and (seen == known or not seen <= _CLASS_VALUES):
            return truth_set
    if len(seen) == 1 and not seen <= known | _CLASS_VALUES:
        return BINARY if seen == {255} or truth_set == BINARY else truth_set
    if seen == known or not seen or not seen <= _CLASS_VALUES:
        return truth_set
    if seen <= known and _agrees_literally(cases, model, seen):
        return truth_set
    return BINARY if seen == {ARTERY} else ARTERY_VEIN


def _agrees_literally(cases: Sequence[Case], model: str, seen: set[int]) -> bool:
    same = overlap = 0
    true_values: set[int] = set()
    # The first cases say as much as all would.
    for case in cases[:8]:
        with suppress(BadInputError):
            truth = read_label_map(case.truth.path)
            prediction, _ = on_truth_grid(read_label_map(case.predictions[model]), truth, None)
            predicted = prediction.values[prediction.voxels.within(truth.voxels)]
            same += int((predicted == truth.values[truth.voxels.within(prediction.voxels)]).sum())
            overlap += len(predicted)
            true_values |= truth.distinct
    return true_values <= seen or same >= _LITERAL_AGREEMENT * overlap


def _readable(paths: Sequence[Path]) -> Iterator[tuple[Path, LabelMap]]:
    """A file that cannot be read says nothing here; scoring names it."""
    for done, path in enumerate(paths):
        report_progress("reading labels", done, len(paths))
        try:
            labels = read_label_map(path)
        except BadInputError:
            continue
        yield path, labels
