"""Give each patient a place, in the test set or in a fold, that later patients do not change."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from angioflow.dataset_builder.request import MAX_FOLDS, DatasetSettings
from angioflow.records.errors import BadInputError

TEST, TRAIN = "test", "train"


def named_by_patient(rows: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    """From each study's patient and split. A fold number agrees with `train`."""
    named: dict[str, str] = {}
    for patient, split in rows:
        if split is None:
            continue
        if split not in (TEST, TRAIN) and not (split.isdecimal() and int(split) < MAX_FOLDS):
            cause = f"The split {split!r} is not test, train or a fold number below {MAX_FOLDS}."
            raise BadInputError(cause, code="split")
        split = str(int(split)) if split.isdecimal() else split
        both = {split, named.get(patient, split)}
        if len(both) > 1 and (TEST in both or TRAIN not in both):
            raise BadInputError(
                f"The studies of patient {patient} have the splits {' and '.join(sorted(both))}. "
                "Give them one in the manifest.",
                code="split",
            )
        named[patient] = min(both)
    return named


def assign_splits(
    patients: Collection[str],
    named: Mapping[str, str],
    earlier: Mapping[str, str],
    settings: DatasetSettings,
) -> dict[str, str]:
    """`test` or a fold number for each patient. Only the user's word moves an earlier one."""
    splits = {}
    for patient in patients:
        split = named.get(patient, earlier.get(patient))
        if split == TRAIN:
            split = None if earlier.get(patient) == TEST else earlier.get(patient)
        if split is not None:
            splits[patient] = split
    sizes = Counter(splits.values())
    wanted = 0
    if TEST not in named.values() and settings.test_share > 0 and len(patients) > 1:
        wanted = max(1, round(settings.test_share * len(patients)))
    # Ids are keyed digests, so their order is a random one.
    for patient in sorted(set(patients) - splits.keys()):
        if sizes[TEST] < wanted and patient not in named:
            splits[patient] = TEST
        else:
            splits[patient] = min(map(str, range(settings.folds)), key=lambda fold: sizes[fold])
        sizes[splits[patient]] += 1
    return dict(sorted(splits.items()))
