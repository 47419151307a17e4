"""Read a study's images and check them, and write them as NIfTI files that are free of text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from angioflow.imaging.files import read_volume, read_volumes
from angioflow.imaging.held import file_key, take
from angioflow.imaging.hounsfield import require_hounsfield, smallest_exact
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.precision import as_stored
from angioflow.imaging.volume import Grid, Volume
from angioflow.ingest.nifti_copy import copy_if_plain
from angioflow.records.scans import DicomStack, Image, Scan, ScanFrame, Slabs, VolumeFile
from angioflow.records.study import COARSE_MM


@dataclass(frozen=True)
class ReadFrame:
    """A `records.study.Frame` in memory."""

    volume: Volume
    time_s: float
    subtracted: Volume | None = None
    slice_mm: float | None = None
    slice_offsets_s: list[float] | None = None
    widest_gap_mm: float | None = None


def read_scan(scan: Scan) -> Iterator[ReadFrame]:
    """The frames in time order."""
    return (read_frame(scan, *each) for each in frames_to_read(scan))


def frames_to_read(scan: Scan) -> Iterator[tuple[ScanFrame, Volume | None]]:
    """Each frame, with its voxels if they come from a 4D file, which must be read in turn."""
    first = scan.frames[0].image
    if isinstance(first, VolumeFile) and first.index is not None:
        return zip(scan.frames, read_volumes(first.path), strict=True)
    return ((frame, None) for frame in scan.frames)


def read_frame(scan: Scan, frame: ScanFrame, volume: Volume | None) -> ReadFrame:
    volume, gap_mm = volume or _read(frame.image), None
    # A single scan is for a model, which alone knows what kind of image it takes.
    if len(scan.frames) > 1:
        require_hounsfield(volume.voxels, frame.image.shown_as)
    if isinstance(frame.image, DicomStack):
        from angioflow.ingest.dicom_volume import widest_gap_mm

        gap_mm = widest_gap_mm(frame.image)
    return ReadFrame(
        volume=volume,
        time_s=frame.time_s,
        subtracted=_read(frame.subtracted) if frame.subtracted else None,
        slice_mm=frame.slice_mm,
        slice_offsets_s=_slice_offsets_s(frame, volume.grid),
        widest_gap_mm=gap_mm,
    )


def write_image(volume: Volume, source: Image, stem: Path) -> tuple[str, Volume]:
    """Write the file, by copying the source where that is plain NIfTI.

    Returns the file's name, and the volume that reading it would give.
    """
    if isinstance(source, VolumeFile) and source.index is None:
        copy = stem.with_suffix(".nii.gz" if source.path.suffix.lower() == ".gz" else ".nii")
        if copy_if_plain(source.path, copy):
            return copy.name, volume
    written = Volume(np.ascontiguousarray(smallest_exact(volume.voxels)), volume.grid)
    write_nifti(path := stem.with_suffix(".nii.gz"), written)
    return path.name, as_stored(written)


def has_fine_voxels(grid: Grid) -> bool:
    """Whether the blocks of `Frame.coarse` would span two axes or more."""
    return bool(COARSE_MM / np.median(grid.spacing_zyx_mm) > 1.5)


def coarse_copy(ct: Volume) -> Volume | None:
    """As `Frame.coarse`, from a frame as `as_ct` leaves it."""
    if not has_fine_voxels(ct.grid):
        return None
    from angioflow.imaging.coarse import binned  # Kernels take a while to load.

    return binned(ct, COARSE_MM)


def _read(image: Image) -> Volume:
    # NIfTI needs no DICOM library, and no kernel.
    if isinstance(image, DicomStack):
        from angioflow.ingest.dicom_volume import read_stack

        return read_stack(image)
    if isinstance(image, Slabs):
        from angioflow.ingest.straighten import joined

        return joined([read_volume(path) for path in image.paths])
    # The search for studies may have read it already.
    searched = take(file_key(image.path)) if image.path.exists() else None
    return searched or read_volume(image.path)


def _slice_offsets_s(source: ScanFrame, grid: Grid) -> list[float] | None:
    """From the lowest of the stored slices to the highest. They may have been resampled."""
    upward_mm = grid.index_to_lps[2, :3]
    if not source.slice_times or np.abs(upward_mm / grid.spacing_zyx_mm).argmax() != 0:
        return None
    depths_mm, offsets_s = np.transpose(source.slice_times)
    stored_mm = np.linspace(depths_mm[0], depths_mm[-1], grid.shape[0])
    offsets: list[float] = np.interp(stored_mm, depths_mm, offsets_s).round(3).tolist()
    return offsets if upward_mm[0] > 0 else offsets[::-1]
