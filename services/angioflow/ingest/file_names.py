"""What the names of files say: whose scan it is, and which scan a label file belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from angioflow.records.names import folded

Name = Sequence[str]
"""The parts of a path, from the folder that the user gave."""
_Key = tuple[str, ...]

_ENDING = re.compile(r"(_0000)?\.(nii(\.gz)?|nrrd|mha|zip|dcm)$")
_MAP = r"d?segs?|segmentations?|labels?|labelmap|masks?|gt|truth|annotations?"
_MAP_WORD = re.compile(rf"(lsas?|vessels?)?({_MAP})|labelst[rs]|derivatives")
_LABEL_WORD = re.compile(rf"{_MAP_WORD.pattern}|lsas?|vessels?|manual|roi")
_IMAGE_WORD = re.compile(r"t1w?|im(g|ages?)|imagestr|imagests|bb|black|blood|blackblood|mri?|raw")
_SIDES = {"l": "left", "lh": "left", "left": "left", "r": "right", "rh": "right", "right": "right"}
_WORD = re.compile(r"(?<![^\W_])t1w?(?![^\W_])|\d+|[^\W\d_]+")
_ENTITY = re.compile(r"(?<![^\W_])(sub|ses|acq|ce|rec|run|echo)-([^\W_]+)")
_VISIT = re.compile(r"ses|session|visit|tp|timepoint|run|re(scan|test)|baseline|follow(up)?|fu")


def is_named_as_labels(name: str) -> bool:
    words = [word for word in _words(name) if word not in _SIDES]
    return bool(words and _MAP_WORD.fullmatch(words[-1]))


def is_among_labels(name: Name) -> bool:
    return any(map(is_named_as_labels, name))


def may_be_labels(name: str) -> bool:
    return any(_LABEL_WORD.fullmatch(word) or word in _SIDES for word in _words(name))


def unpaired(scans: Sequence[str]) -> str:
    """What to say of a label file that pairs with none of the scans, or with these."""
    return (
        f"By its name, this label file pairs with {' and with '.join(scans[:3]) or 'no scan'}. "
        "Name it after its scan, as in sub-01_seg.nii.gz for sub-01.nii.gz, or pair them in a "
        "manifest."
    )


def side_of(label: Name) -> str | None:
    """The hemisphere that a label file is named for, if any."""
    words = [word for part in label for word in _words(part)]
    return next((_SIDES[word] for word in reversed(words) if word in _SIDES), None)


def subject_names(path: PurePath) -> tuple[str | None, str | None]:
    """What the person is called within their cohort's folder, and in any folder.

    Every cohort has a `sub-01`. Only one that numbers its sessions spreads them over folders.
    """
    entities = _entities(path.parts[-4:])
    if subject := entities.get("sub"):
        own = [folder for folder in path.parents if _entities([folder.name]).get("sub") == subject]
        anywhere = f"sub-{dict(_ENTITY.findall(folded('/'.join(path.parts[-4:]))))['sub']}"
        return f"{[path, *own][-1].parent} sub {subject}", anywhere if "ses" in entities else None
    key = _key([path.name])
    key = key[: next((n for n, word in enumerate(key) if _VISIT.fullmatch(word)), None)]
    return f"{path.parent} {' '.join(key)}" if any(map(str.isdecimal, key)) else None, None


class ImageIndex:
    """Finds the images that a label file is named after."""

    def __init__(self, images: Sequence[Sequence[Name]]) -> None:
        """Each image has one or more names."""
        self._ranked: dict[_Key, dict[tuple[int, int], set[int]]] = defaultdict(dict)
        self._by_subject: dict[str, list[tuple[int, dict[str, str]]]] = defaultdict(list)
        for image, names in enumerate(images):
            for name in names:
                for key, rank in _image_keys(name):
                    self._ranked[key].setdefault(rank, set()).add(image)
                if "sub" in (entities := _entities(name)):
                    self._by_subject[entities["sub"]].append((image, entities))

    def images_of(self, label: Name) -> list[int]:
        """Those that fit best: none, one, or several that its name can't tell apart."""
        entities = _entities(label)
        fitting = {
            image: own == entities
            for image, own in self._by_subject.get(entities.get("sub", ""), [])
            if entities.items() <= own.items()
        }
        for key in _label_keys(label):
            if ranked := self._ranked.get(key):
                best = ranked[min(ranked)]
                if not fitting or best & fitting.keys():
                    return sorted(best & fitting.keys() or best)
        return [image for image, same in fitting.items() if same] or sorted(fitting)


def _image_keys(name: Name) -> Iterator[tuple[_Key, tuple[int, int]]]:
    """Any folder may carry the subject's name. A whole name ranks above the start of one."""
    if _ENDING.search(folded(name[-1])):
        yield _spelt(name[-1:]), (0, -1)
    for start in range(len(name)):
        for stop in range(start + 1, len(name) + 1):
            yield _spelt(name[start:stop]), (0, start)
            yield _key(name[start:stop]), (1, start)
        key = _key(name[start:])
        for length in range(1, len(key)):
            # The `sub` of `sub-01` names nobody.
            if key[length - 1].isdecimal() or not key[length].isdecimal():
                yield key[:length], (2, start)


def _label_keys(label: Name) -> Iterator[_Key]:
    """From the most exact to the loosest."""
    for start in range(len(label)):
        yield _spelt(label[start:])
        words = [word for part in label[start:] for word in _words(part)]
        keys = [_key(words), _key([word for word in words if word not in _SIDES])]
        # After `_seg` may come a version or someone's initials.
        cuts = [n for n, word in enumerate(words) if _LABEL_WORD.fullmatch(word) or word in _SIDES]
        keys += [_key(words[:cut]) for cut in reversed(cuts) if not _counts(words[cut:])]
        yield from filter(None, keys)
        # A numbered folder is a subject's, and its `scan_seg` is no other subject's.
        folder, rest = _key([label[start]]), _key(label[start + 1 :])
        if any(map(str.isdecimal, folder)) and rest[: len(folder)] != folder:
            return


def _counts(words: list[str]) -> bool:
    """Whether they hold a number other than a version's or a rater's."""
    pairs = zip(["", *words], words, strict=False)
    return any(
        word.isdecimal() and before not in ("v", "version", "rater") for before, word in pairs
    )


def _words(part: str) -> list[str]:
    return _WORD.findall(_ENDING.sub("", folded(part)))


def _spelt(name: Name) -> _Key:
    return ("/", *(_ENDING.sub("", folded(part)) for part in name))


def _key(name: Name) -> _Key:
    """The words that tell one scan from another, with no leading zeros."""
    return tuple(
        _unpadded(word)
        for part in name
        for word in _words(part)
        if not (_LABEL_WORD.fullmatch(word) or _IMAGE_WORD.fullmatch(word))
    )


def _entities(name: Name) -> dict[str, str]:
    """The BIDS entities that a scan shares with its labels."""
    return {key: _unpadded(value) for key, value in _ENTITY.findall(folded("/".join(name)))}


def _unpadded(word: str) -> str:
    return word.lstrip("0") or "0" if word.isdecimal() else word
