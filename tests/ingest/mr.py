"""Small, lopsided MR scans on an oblique sagittal grid, as files and as DICOM."""

import numpy as np
from pydicom import uid
from scipy.spatial.transform import Rotation

from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Grid, Volume
from tests.dicom import instance, item, with_pixels

SHAPE = (12, 20, 16)


def sagittal(shape=SHAPE, gap_mm=0.5, degrees=(7, -4, 3)):
    """Slices step to the patient's right, rows down and columns backwards."""
    axes = np.array([[-gap_mm, 0, 0], [0, 0, 0.3], [0, -0.35, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ axes
    matrix[:3, 3] = (41.3, -97.1, 120.7)
    return Grid(shape, matrix)


def scan(seed=0, grid=None, dtype=np.int16):
    grid = grid or sagittal()
    return Volume(np.random.default_rng(seed).integers(20, 250, grid.shape).astype(dtype), grid)


def drawn(grid=None, values=(1, 1)):
    """A vessel in each half of the slices."""
    grid = grid or sagittal()
    voxels = np.zeros(grid.shape, np.uint16)
    voxels[2:4, 3:15, 4:6], voxels[8, 5:12, 9:12] = values
    return Volume(voxels, grid)


def save(path, volume):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_nifti(path, volume)
    return path


def _geometry(grid):
    gap_mm, *spacing_mm = grid.spacing_zyx_mm.round(6).tolist()
    directions = grid.index_to_lps[:3, :3] / grid.spacing_zyx_mm
    facing = {"ImageOrientationPatient": directions[:, :0:-1].T.ravel().round(8).tolist()}
    positions = grid.points_mm(np.outer(range(grid.shape[0]), (1, 0, 0))).round(5).tolist()
    return facing, {"PixelSpacing": spacing_mm, "SliceThickness": gap_mm}, positions


def classic_mr(volume, /, **tags):
    facing, measures, positions = _geometry(volume.grid)
    own = (
        {
            "Modality": "MR",
            "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"],
            "MRAcquisitionType": "3D",
            "ScanningSequence": "SE",
            "EchoTime": 12,
            "PatientPosition": "HFS",
        }
        | facing
        | measures
        | tags
    )
    return [
        with_pixels(
            instance(
                uid.MRImageStorage,
                name=z,
                InstanceNumber=z + 1,
                ImagePositionPatient=position,
                **own,
            ),
            plane.astype(np.uint16),
        )
        for z, (plane, position) in enumerate(zip(volume.voxels, positions, strict=True))
    ]


def enhanced_mr(volume, /, *, phase=False, **tags):
    """One file, with its slices from last to first; perhaps followed by their phase images."""
    facing, measures, positions = _geometry(volume.grid)
    dataset = instance(
        uid.EnhancedMRImageStorage,
        Modality="MR",
        ImageType=["ORIGINAL", "PRIMARY", "T1", "NONE"],
        MRAcquisitionType="3D",
        EchoPulseSequence="SPIN",
        PatientPosition="HFS",
        **tags,
    )
    dataset.SharedFunctionalGroupsSequence = [
        item(PlaneOrientationSequence=[item(**facing)], PixelMeasuresSequence=[item(**measures)])
    ]
    parts = ["MAGNITUDE", "PHASE"][: 1 + phase]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            FrameContentSequence=[
                item(InStackPositionNumber=n + 1, DimensionIndexValues=[1, n + 1])
            ],
            MREchoSequence=[item(EffectiveEchoTime=12)],
            MRImageFrameTypeSequence=[item(ComplexImageComponent=part)],
            PlanePositionSequence=[item(ImagePositionPatient=position)],
        )
        for part in parts
        for n, position in enumerate(positions[::-1])
    ]
    stored = [volume.voxels[::-1] + 1000 * n for n in range(len(parts))]
    return [with_pixels(dataset, np.concatenate(stored).astype(np.uint16))]
