"""The frames of a dynamic study, however the caller gives them, checked as `ingest` checks them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from os import PathLike

from pydantic import FiniteFloat

from angioflow.api.arguments import checked
from angioflow.api.images import Image, as_volume, as_volumes, found_scan, image_list
from angioflow.imaging.ct import as_ct
from angioflow.imaging.hounsfield import require_hounsfield
from angioflow.imaging.precision import as_stored
from angioflow.imaging.volume import Grid, Volume
from angioflow.ingest.images import ReadFrame, coarse_copy, read_scan
from angioflow.records.errors import BadInputError
from angioflow.records.scans import NOMINAL_STEP_S, require_frame_count
from angioflow.sources.volume_search import NOMINAL_PHASE_STEP_S
from angioflow.stage.threads import in_threads

Reader = Callable[[], Volume]
"""Gives a new copy each time, which the caller may overwrite."""


@dataclass(frozen=True)
class Frame:
    """A frame that is converted when it is needed, so that a study is never held twice."""

    name: str
    grid: Grid
    time_s: float
    read: Reader
    """Gives the frame as `imaging.ct.as_ct` leaves it, and so does `read_subtracted`."""
    read_subtracted: Reader | None
    coarse: Volume | None
    slice_mm: float | None = None
    slice_offsets_s: list[float] | None = None

    def read_coarse(self) -> Volume:
        """The copy at about 1 mm, or the frame itself if its voxels are no finer."""
        return _copy(self.coarse) if self.coarse else self.read()


@dataclass(frozen=True)
class Study:
    frames: list[Frame]
    times_measured: bool
    notes: list[str]


def read_study(
    frames: Image | Iterable[Image],
    times_s: Iterable[float] | None,
    subtractions: Iterable[Image] | None,
) -> Study:
    if isinstance(frames, str | PathLike) and subtractions is None:
        scan = found_scan(frames, "dynamic")
        read = [_found_frame(each, scan.shown_as) for each in read_scan(scan)]
        study = Study(read, scan.times_measured, scan.notes)
    else:
        study = Study(_given_frames(frames, subtractions), False, [])
    if times_s is None:
        return study
    times = checked("times_s", times_s, list[FiniteFloat])
    if len(times) != len(study.frames) or any(b <= a for a, b in pairwise(times)):
        raise BadInputError(
            f"times_s is {times}. Give {len(study.frames)} rising times, one for each frame."
        )
    timed = zip(study.frames, times, strict=True)
    retimed = [replace(frame, time_s=round(at - times[0], 6)) for frame, at in timed]
    return Study(retimed, True, study.notes)


def _found_frame(frame: ReadFrame, name: str) -> Frame:
    subtracted = partial(_copy, frame.subtracted) if frame.subtracted else None
    made = _frame(name, partial(_copy, frame.volume), subtracted, frame.time_s)
    return replace(made, slice_mm=frame.slice_mm, slice_offsets_s=frame.slice_offsets_s)


def _given_frames(
    frames: Image | Iterable[Image], subtractions: Iterable[Image] | None
) -> list[Frame]:
    readers = _readers(frames, "frames")
    subtracted: Sequence[Reader | None] = [None] * len(readers)
    if subtractions is None:
        require_frame_count(len(readers), "frames")
    elif not len(readers) == len(subtracted := _readers(subtractions, "subtractions")) in (2, 3):
        raise BadInputError(
            f"There are {len(readers)} frames and {len(subtracted)} subtractions. With "
            "subtractions, give one for each phase: arterial, venous and perhaps late."
        )

    step_s = NOMINAL_STEP_S if subtractions is None else NOMINAL_PHASE_STEP_S

    def frame(n: int) -> Frame:
        return _frame(f"frames[{n}]", readers[n], subtracted[n], n * step_s)

    return list(in_threads(frame, range(len(readers))))


def _readers(images: Image | Iterable[Image], name: str) -> list[Reader]:
    listed = image_list(images, name)
    if len(listed) == 1 and not isinstance(listed[0], str | PathLike):
        return [partial(_copy, volume) for volume in as_volumes(listed[0], name)]
    return [partial(as_volume, image, f"{name}[{n}]") for n, image in enumerate(listed)]


def _frame(name: str, read: Reader, read_subtracted: Reader | None, time_s: float) -> Frame:
    volume = as_stored(read())
    require_hounsfield(volume.voxels, name)
    coarse = coarse_copy(as_ct(volume))
    return Frame(
        name=name,
        grid=volume.grid,
        time_s=time_s,
        read=partial(_as_ct, read),
        read_subtracted=partial(_as_ct, read_subtracted) if read_subtracted else None,
        coarse=as_stored(coarse) if coarse else None,
    )


def _as_ct(read: Reader) -> Volume:
    return as_ct(as_stored(read()))


def _copy(volume: Volume) -> Volume:
    return Volume(volume.voxels.copy(), volume.grid)
