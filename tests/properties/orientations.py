"""Store a volume with its axes in any order and direction, and compare files in physical space.

nibabel does both, so that a fault in angioflow's own reorientation cannot hide itself.
"""

from itertools import permutations, product
from pathlib import Path

import nibabel as nib
import numpy as np

from angioflow.imaging.volume import Grid, Volume
from tests.dicom import classic

WAYS = [
    np.c_[order, signs] for order in permutations(range(3)) for signs in product((1, -1), repeat=3)
]
"""All 48, as nibabel's orientation arrays: where each axis goes, and in which direction."""
AS_IT_IS = WAYS[0]
_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
_XYZ = [2, 1, 0, 3]


def other_ways(seed, count=1):
    """Seeded, and never `AS_IT_IS`."""
    chosen = np.random.default_rng(seed).choice(len(WAYS) - 1, count, replace=False)
    return [WAYS[1 + n] for n in chosen]


def image_of(volume, way=AS_IT_IS):
    affine = _LPS_TO_RAS @ volume.grid.index_to_lps[:, _XYZ]
    voxels = volume.voxels.astype(np.uint8) if volume.voxels.dtype == bool else volume.voxels
    return nib.Nifti1Image(voxels.T, affine).as_reoriented(way)


def write_stored(path, volume, way=AS_IT_IS):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image_of(volume, way), path)
    return path


def dicom_stored(volume, way=AS_IT_IS, /, **tags):
    """Slices that may be coronal or sagittal, and whose rows may run any way."""
    image = image_of(volume, way)
    grid = Grid(image.shape[::-1], (_LPS_TO_RAS @ image.affine)[:, _XYZ])
    spacing_mm = grid.spacing_zyx_mm
    _, down, along = (grid.index_to_lps[:3, :3] / spacing_mm).T.round(8)
    return classic(
        np.asarray(image.dataobj).T,
        positions_mm=grid.points_mm(np.outer(range(grid.shape[0]), (1, 0, 0))),
        intercept=0,
        ImageOrientationPatient=[*along, *down],
        PixelSpacing=list(spacing_mm[1:].round(6)),
        SliceThickness=spacing_mm[0].round(6),
        **tags,
    )


def tilted(volume, degrees=12):
    """The same voxels on an oblique grid."""
    matrix = np.eye(4)
    matrix[:3, :3] = nib.eulerangles.euler2mat(*np.radians([degrees / 2, 0, degrees]))
    return Volume(volume.voxels, Grid(volume.grid.shape, matrix @ volume.grid.index_to_lps))


def read_in_space(path):
    image = nib.as_closest_canonical(nib.load(path))
    voxels = np.ascontiguousarray(np.asarray(image.dataobj).T)
    return Volume(voxels, Grid(voxels.shape, (_LPS_TO_RAS @ image.affine)[:, _XYZ]))


def assert_same_in_space(path, other):
    """And not alike in a mirror, or this would show nothing."""
    one, two = read_in_space(path), read_in_space(other)
    np.testing.assert_allclose(one.grid.index_to_lps, two.grid.index_to_lps, atol=1e-3)
    np.testing.assert_array_equal(one.voxels, two.voxels)
    assert not any(np.array_equal(one.voxels, np.flip(one.voxels, axis)) for axis in range(3))


def assert_stored_like(path, source):
    """On the source's own grid, so that a tool which ignores the header still overlays them."""
    one, two = nib.load(path), nib.load(source)
    assert one.shape == two.shape
    np.testing.assert_allclose(one.affine, two.affine, atol=1e-3)


def assert_same_words(path, other, atol=2e-3):
    """For SWC, CSV and transforms: the same text, with numbers equal but for rounding."""
    one, two = (Path(each).read_text().replace(",", " ").split() for each in (path, other))
    assert len(one) == len(two) > 20
    differing = [(float(a), float(b)) for a, b in zip(one, two, strict=True) if a != b]
    assert all(abs(a - b) <= atol for a, b in differing), differing[:10]
