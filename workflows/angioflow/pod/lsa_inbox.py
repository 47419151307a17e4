"""Tell a black-blood inbox's scans from its label files, and pair them, by their keys alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from angioflow.ingest.file_names import ImageIndex, is_among_labels, may_be_labels
from angioflow.local.search import is_volume

_IMAGES = "images"


def divide(pieces: Iterable[str]) -> tuple[dict[str, list[str]], set[str]]:
    """The pieces of each scan by the name of its upload, and the label files.

    A volume or archive is an upload at any depth. DICOM goes by its folder at the top, or in
    `images/`.
    """
    scans, labels, doubtful = defaultdict(list), [], []
    for piece in sorted(pieces):
        parts = piece.rstrip("/").split("/")
        if is_among_labels(parts if is_volume(piece) else piece.split("/")[:-1]):
            labels += [piece] if is_volume(piece) else []
        elif is_volume(piece) and may_be_labels(parts[-1]):
            doubtful.append(piece)
        elif piece.endswith("/"):
            scans["/".join(parts[: 2 if parts[0].casefold() == _IMAGES else 1])].append(piece)
        else:
            scans[piece].append(piece)
    # `P1_lsa` is a label file only beside `P1`.
    for piece, uploads in paired(list(scans), doubtful).items():
        if uploads:
            labels.append(piece)
        else:
            scans[piece].append(piece)
    return dict(scans), set(labels)


def paired(uploads: Sequence[str], labels: Iterable[str]) -> dict[str, list[str]]:
    """For each label file, the uploads that it is named after."""
    index = ImageIndex([[upload.partition("#series=")[0].split("/")] for upload in uploads])
    return {label: [uploads[n] for n in index.images_of(label.split("/"))] for label in labels}
