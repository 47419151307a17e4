"""Reading what the `lsa` commands give."""

import csv
from pathlib import Path

from angioflow.imaging.files import read_volume


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def only(measurements):
    assert not measurements.failures
    (scan,) = measurements.scans
    return scan


def dice(one, other):
    one, other = (read_volume(Path(file)).canonical().voxels != 0 for file in (one, other))
    return 2 * (one & other).sum() / (one.sum() + other.sum())
