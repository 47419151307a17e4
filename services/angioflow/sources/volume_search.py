"""Find the CT or MR studies among volume files."""

import hashlib
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from angioflow.imaging.files import (
    Outline,
    has_8_bit_voxels,
    read_outline,
    read_volume,
    read_volumes,
)
from angioflow.imaging.held import file_key, hold, is_empty
from angioflow.imaging.hounsfield import has_air_in_hu
from angioflow.imaging.label_maps import is_label_map
from angioflow.imaging.nifti import is_nifti, placement_note
from angioflow.imaging.volume import Grid, Volume
from angioflow.records.errors import BadInputError
from angioflow.records.scans import (
    NOMINAL_STEP_S,
    Found,
    Scan,
    ScanFrame,
    VolumeFile,
    out_of_memory,
    require_frame_count,
)
from angioflow.sources.file_names import is_named_as_labels, may_be_labels
from angioflow.sources.frame_order import measured_times_s, natural_order, timed_frames
from angioflow.sources.sidecars import Sidecar
from angioflow.stage.threads import in_threads
from angioflow.store.workspace import sha256_of

NOMINAL_PHASE_STEP_S = 8.0


def search_folder(files: Sequence[Path], *, single: bool) -> Found:
    """The 3D files of one folder are one study, and each 4D file is another.

    With `single`, each 3D file is a scan of its own.
    """
    found, frames, damaged = Found(), {}, False

    def look_at(file: Path) -> Scan | Grid | BadInputError | None:
        """A scan of its own, or the grid of a frame. None for a mask."""
        try:
            if (not single or len(files) > 1) and _is_mask(file, single):
                return None
            if (outline := read_outline(file)).count > 1:
                return _from_4d(file, outline, single)
            return _scan(file, [_frame(file, 0)], [file], measured=True) if single else outline.grid
        except BadInputError as error:
            return error

    ordered = sorted(files, key=natural_order)
    for file, seen in zip(ordered, in_threads(look_at, ordered), strict=True):
        if seen is None:
            found.left_out.append(f"{file}: 8-bit voxels or segments, so a mask and not HU")
        elif isinstance(seen, BadInputError):
            found.refuse(seen, file)
            damaged |= seen.code in ("unreadable", "geometry")
        elif isinstance(seen, Grid):
            frames[file] = seen
        else:
            found.scans.append(seen)
    # A study must not go on without a frame that could not be read.
    if frames and not damaged:
        folder = files[0].parent
        try:
            require_frame_count(len(frames), next(iter(frames)) if len(frames) == 1 else folder)
            times_s = measured_times_s(list(frames))
            timed = timed_frames(frames, times_s)
            require_frame_count(len(timed), folder)
            used = [file for frame in timed for file in frame.files]
            found.scans.append(scan := _scan(folder, timed, used, measured=times_s is not None))
            if times_s is None:
                scan.notes.append(
                    "No sidecars tell the frames' times apart: they stand in name order."
                )
            if len(used) > len(timed):
                scan.notes.append(f"Joined {len(used)} slabs into {len(timed)} time points.")
            found.left_out.extend(
                f"{f}: a slab of no whole time point" for f in frames if f not in used
            )
        except BadInputError as error:
            found.refuse(error, folder)
    return found


def search_mr(file: Path) -> Found:
    """The file is either an MR scan, or a label map that lies beside one."""
    found = Found()
    try:
        volume = None if is_named_as_labels(file.name) else read_volume(file)
        if volume and not is_label_map(volume.voxels):
            if has_air_in_hu(volume.voxels):
                cause = (
                    "It is CT and not MRI: it has air near -1000. `lsa` takes black-blood MRI; for "
                    "CT use `annotate` or `segment`."
                )
                raise BadInputError(cause, code="not_mr")
            found.scans.append(_scan(file, [_frame(file, 0)], [file], measured=True, first=volume))
        elif volume and volume.voxels.min() == volume.voxels.max() and not may_be_labels(file.name):
            cause = f"It is blank: all its values are {volume.voxels.min():g}. Export it again."
            raise BadInputError(cause, code="unreadable")
        else:
            found.label_maps.append(file)
    except BadInputError as error:
        found.refuse(error, file)
    return found


def scan_of_phases(phases: Sequence[Path], subtractions: Sequence[Path]) -> Scan:
    """Arterial, venous and perhaps late, each with the scanner's subtraction."""
    frames = [
        _frame(phase, n * NOMINAL_PHASE_STEP_S).model_copy(
            update={"subtracted": VolumeFile(path=other)}
        )
        for n, (phase, other) in enumerate(zip(phases, subtractions, strict=True))
    ]
    return _scan(phases[0], frames, [*phases, *subtractions], measured=False)


def _is_mask(file: Path, single: bool) -> bool:
    """No frame has 8 bits, but a bone-free angiogram may."""
    if file.name.lower().endswith(".seg.nrrd"):
        return True
    if not has_8_bit_voxels(file):
        return False
    try:
        return not single or is_label_map(read_volume(file).voxels)
    except BadInputError:
        return True


def _from_4d(file: Path, outline: Outline, single: bool) -> Scan:
    count, listed = outline.count, Sidecar(file).volume_times_s
    if single:
        cause = f"It holds {count} volumes, not one. For a dynamic study use `annotate`."
        raise BadInputError(cause, source=file, code="frame_count")
    require_frame_count(count, file)
    measured = outline.times_s if listed is None else listed
    times_s = [n * NOMINAL_STEP_S for n in range(count)] if measured is None else measured
    if len(times_s) != count or not all(a < b < math.inf for a, b in pairwise(times_s)):
        where = "header" if listed is None else "sidecar"
        cause = f"Its {where} does not list {count} rising times, one for each volume."
        raise BadInputError(cause, source=file, code="frame_order")
    frames = [_frame(file, time_s - times_s[0], index) for index, time_s in enumerate(times_s)]
    return _scan(file, frames, [file], measured=measured is not None)


def _frame(file: Path, time_s: float, index: int | None = None) -> ScanFrame:
    image = VolumeFile(path=file, index=index)
    return ScanFrame(image=image, time_s=time_s, slice_mm=Sidecar(file).slice_mm)


def _scan(
    source: Path,
    frames: list[ScanFrame],
    files: Sequence[Path],
    *,
    measured: bool,
    first: Volume | None = None,
) -> Scan:
    """`first` is the first volume, if it has been read."""
    notes = [note for file in files if is_nifti(file) and (note := placement_note(file))]
    outlines = list(map(read_outline, files))
    voxels = max(math.prod(each.grid.shape) for each in outlines) * len(frames[0].files)
    with ThreadPoolExecutor(1) as pool:
        person = pool.submit(lambda: _voxel_digest(first or _first_volume(files[0], outlines[0])))
        digests = list(in_threads(lambda each: "".join(map(sha256_of, each.files)), outlines))
    for file, digest in zip(files, digests, strict=True):
        if digests.count(digest) > 1:
            twin = files[digests.index(digest, digests.index(digest) + 1)]
            cause = f"{twin.name} is a copy of it, so no contrast moves between them. Keep one."
            raise BadInputError(cause, source=file, code="frame_order")
    if isinstance(error := person.exception(), MemoryError):
        raise out_of_memory(voxels, source) from error
    return Scan(
        shown_as=str(source),
        frames=frames,
        times_measured=measured,
        parts=digests,
        person=person.result(),
        voxels=voxels,
        simulated=Sidecar(files[0]).simulated,
        notes=notes[:1],
    )


def _first_volume(file: Path, outline: Outline) -> Volume:
    if outline.count > 1 or outline.files != [file]:
        return next(read_volumes(file))
    key, volume = file_key(file), read_volume(file)
    # Ingest reads it next. Of many studies, only the first is worth the memory.
    if is_empty():
        hold(key, volume, volume.voxels.nbytes)
    return volume


def _voxel_digest(volume: Volume) -> str:
    """The same for one head, zipped or not, as frames or in 4D, with all frames or fewer."""
    return hashlib.sha256(volume.canonical().voxels.data).hexdigest()
