"""A dynamic study's stored frames as CTs, from memory where ingest has left them there.

What these functions return is shared, and must not be changed.
"""

from angioflow.imaging.ct import read_ct
from angioflow.imaging.held import has_room, held, hold, take
from angioflow.imaging.packed_head import PackedHead
from angioflow.imaging.stored import stored_volume
from angioflow.imaging.volume import Volume
from angioflow.records.study import Frame
from angioflow.stage.runner import Attempt


def hold_frame(frame: Frame, ct: Volume) -> bool:
    """`ct` is what `read_ct` gives for its image. False if there is no room.

    A frame with a coarse copy is needed only once more, by separation, and only its head.
    """
    if not frame.coarse:
        return hold(f"ct {frame.image.sha256}", ct, ct.voxels.nbytes)
    if not has_room(ct.voxels.nbytes // 4):
        return False
    head = PackedHead.of(ct)
    return hold(f"head {frame.image.sha256}", head, head.values.nbytes)


def frame_ct(attempt: Attempt, frame: Frame) -> Volume:
    ct: Volume | None = held(f"ct {frame.image.sha256}")
    if ct is None:
        ct = read_ct(attempt.fetch(frame.image))
        # A pod then needs room for a few frames, and not for all.
        attempt.workspace.store.release([frame.image.key])
    return ct


def coarse_ct(attempt: Attempt, frame: Frame) -> Volume:
    """The copy at about 1 mm, or the frame itself if its voxels are no finer.

    A held copy goes to its first reader, so that it is gone when separation needs the memory.
    """
    if not frame.coarse:
        return frame_ct(attempt, frame)
    return take(frame.coarse.sha256) or stored_volume(attempt, frame.coarse)


def take_head(frame: Frame) -> Volume | None:
    """The frame with LEFT_OUT around its head, if it is held. That frees it."""
    head: PackedHead | None = take(f"head {frame.image.sha256}")
    return head.unpacked() if head else None
