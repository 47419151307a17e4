"""Check a user's label map and its scan, and store copies that hold no text from their headers."""

from angioflow.anatomy.inputs import checked_label_map, require_scan_of
from angioflow.anatomy.request import LabelMapRecord, LabelMapRequest
from angioflow.imaging.files import read_volume
from angioflow.imaging.precision import as_stored
from angioflow.imaging.segmentations import read_labels
from angioflow.imaging.stored import keep_volume, share_volume
from angioflow.records.labels import LabelVersion
from angioflow.stage.runner import Attempt


def run(request: LabelMapRequest, attempt: Attempt) -> LabelMapRecord:
    labels = read_labels(request.labels, request.label_set)
    labels, label_set = checked_label_map(labels, request.label_set, given=request.label_set_given)
    image = read_volume(request.image) if request.image else None
    if image:
        require_scan_of(image, labels, request.image)
    stored = keep_volume(attempt, "labels", labels)
    scan = None
    if image:
        share_volume(scan := keep_volume(attempt, "image", image), as_stored(image))
    return LabelMapRecord(
        labels=LabelVersion(kind="supplied", frame=0, label_set=label_set, labels=stored),
        image=scan,
    )
