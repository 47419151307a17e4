"""Flipping or permuting an input's axes changes no command's result in physical space."""

import json
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from angioflow.imaging.volume import Volume
from angioflow.local import corrections
from angioflow.local.annotate import annotate
from angioflow.local.dataset_import import import_dataset
from angioflow.local.evaluate import evaluate
from angioflow.local.export import export
from angioflow.local.handouts import export_for_viewers
from angioflow.local.ingest import ingest
from angioflow.local.review import accept, undo
from angioflow.local.segment import segment
from angioflow.local.trace import trace
from tests.dicom import clock, write
from tests.export.readers import masks_by_gdcm
from tests.nnunet import description_of, residual_plans, write_results
from tests.phantoms import simulate
from tests.properties.orientations import (
    AS_IT_IS,
    WAYS,
    assert_same_in_space,
    assert_same_words,
    assert_stored_like,
    dicom_stored,
    image_of,
    other_ways,
    read_in_space,
    tilted,
    write_stored,
)

# Slices are thicker than pixels, so that a spacing on the wrong axis shows.
HEAD = {"head_mm": 90, "spacing_mm": 1.1, "slice_mm": 1.3, "frames": 6, "cone": True}
CROP = (slice(20, 38), slice(30, 62), slice(24, 50))
# Tortuosity has three decimals, and lengths two.
ROUNDING = 0.011


@cache
def frames():
    return [tilted(simulate(**HEAD).frame(n)) for n in range(HEAD["frames"])]


@cache
def truth():
    return tilted(simulate(**HEAD).labels(2))


def only(outcome):
    (result,), failures = outcome
    assert not failures
    return result


def annotated(folder, ways):
    for n, (frame, way) in enumerate(zip(frames(), ways, strict=True)):
        write_stored(folder / f"study/t{n}.nii", frame, way)
    return only(annotate([folder / "study"], folder / "out"))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return annotated(tmp_path_factory.mktemp("plain"), [AS_IT_IS] * 6)


@pytest.fixture(scope="module", params=[other_ways(0) * 6, other_ways(1, 6)], ids=["all", "each"])
def turned(tmp_path_factory, request):
    """All frames stored in one other way, or each in its own."""
    return annotated(tmp_path_factory.mktemp("turned"), request.param)


def workspace_of(result):
    return Path(result.source).with_name("out")


def test_ingest_keeps_every_voxel_in_its_place_for_all_48_ways(tmp_path):
    scan = frames()[2].cropped((slice(30, 35), slice(40, 47), slice(30, 36)))
    expected = write_stored(tmp_path / "expected.nii", scan)
    for n, way in enumerate(WAYS):
        nifti = write_stored(tmp_path / f"scans/{n}.nii", scan, way)
        if n % 3 == 0:
            sitk.WriteImage(sitk.ReadImage(nifti), nifti.with_suffix(".nrrd" if n % 2 else ".mha"))
        elif n % 3 == 1:
            write(tmp_path / f"scans/{n}", dicom_stored(scan, way, visit=n))
    results, failures = ingest([tmp_path / "scans"], tmp_path / "out", single=True)
    assert (len(results), failures) == (48 + 16 + 16, [])
    for result in results:
        assert_same_in_space(result.frames[0], expected)


def test_ingest_of_a_4d_file(tmp_path):
    (way,) = other_ways(2)
    images = [image_of(frame, way) for frame in frames()[:3]]
    stacked = np.stack([image.dataobj for image in images], axis=3)
    nib.save(nib.Nifti1Image(stacked, images[0].affine), tmp_path / "4d.nii")
    result = only(ingest([tmp_path / "4d.nii"], tmp_path / "out"))
    for path, frame in zip(result.frames, frames()[:3], strict=True):
        assert_same_in_space(path, write_stored(tmp_path / "expected.nii", frame))


def test_annotate(plain, turned):
    assert (turned.reference_frame, turned.reasons) == (plain.reference_frame, plain.reasons)
    assert_stored_like(turned.labels, f"{turned.source}/t{turned.reference_frame}.nii")
    for name in ("labels", "unsure", "artery_volume", "vein_volume", "time_to_peak"):
        assert_same_in_space(getattr(plain, name), getattr(turned, name))
    for one, other in zip(plain.transforms, turned.transforms, strict=True):
        assert_same_words(one, other)
    for structure in ("artery", "vein"):
        assert_same_words(plain.swc[structure], turned.swc[structure])
    assert_same_words(plain.morphometry, turned.morphometry, ROUNDING)


def test_review_takes_a_correction_however_it_is_stored(plain, turned, tmp_path):
    handed = [
        export_for_viewers(r.study, workspace_of(r), tmp_path / r.study) for r in (plain, turned)
    ]
    assert_same_in_space(handed[0].itksnap, handed[1].itksnap)
    edited = read_in_space(handed[0].itksnap)
    edited.voxels[CROP][edited.voxels[CROP] == 1] = 2
    for way in other_ways(3, 2):
        file = write_stored(tmp_path / "edited.nii", edited, way)
        done = corrections.import_edited(turned.study, file, workspace_of(turned))
        assert_stored_like(done.labels, turned.labels)
        sure = edited.voxels < 3
        np.testing.assert_array_equal(read_in_space(done.labels).voxels[sure], edited.voxels[sure])
        undo(turned.study, workspace_of(turned))


def test_review_drops_the_same_branch(plain, turned):
    dropped = [corrections.drop(r.study, [2], workspace_of(r)).labels for r in (plain, turned)]
    for result in (plain, turned):
        undo(result.study, workspace_of(result))
    assert_same_in_space(*dropped)


@pytest.mark.parametrize("seed", [4, 5])
def test_trace(tmp_path, seed):
    noise = np.random.default_rng(seed).normal(0, 10, truth().grid.shape)
    angiogram = Volume((300 * (truth().voxels > 0) + noise).astype(np.int16), truth().grid)
    one, other = (
        only(trace([write_stored(tmp_path / f"{n}.nii", angiogram, way)], tmp_path / "out"))
        for n, way in enumerate([AS_IT_IS, *other_ways(seed)])
    )
    assert_stored_like(other.labels, other.source)
    assert_same_in_space(one.labels, other.labels)
    assert_same_words(one.swc, other.swc)
    assert_same_words(one.morphometry, other.morphometry, ROUNDING)


def test_segment(tmp_path):
    model = write_results(tmp_path / "model", residual_plans(), description_of())
    for n, way in enumerate([AS_IT_IS, *other_ways(6, 2)]):
        write_stored(tmp_path / f"scans/{n}.nii", frames()[2].cropped(CROP), way)
    (first, *others), failures = segment([tmp_path / "scans"], tmp_path / "out", model=model)
    assert (len(others), failures) == (2, [])
    for other in others:
        assert_stored_like(other.labels, other.source)
        assert_same_in_space(first.labels, other.labels)
        for structure, swc in first.swc.items():
            assert_same_words(swc, other.swc[structure])
        assert_same_words(first.morphometry, other.morphometry, ROUNDING)


@pytest.mark.parametrize("coarser", [False, True], ids=["same grid", "another grid"])
def test_evaluate_with_each_file_stored_in_its_own_way(tmp_path, coarser):
    predicted = Volume(np.roll(truth().voxels, (1, -1), (0, 2)), truth().grid)
    if coarser:
        voxels = predicted.voxels[::2]
        predicted = Volume(voxels, predicted.grid.subgrid(voxels.shape, 0, (2, 1, 1)))
    unsure = Volume(np.zeros(truth().grid.shape, bool), truth().grid)
    unsure.voxels[CROP] = True
    volumes = {"p": predicted, "t": truth(), "images": frames()[2], "unsure": unsure}
    tables = []
    for n, ways in enumerate([[AS_IT_IS] * 4, other_ways(7, 4), other_ways(8, 4)]):
        files = {
            name: write_stored(tmp_path / f"{n}/{name}/case.nii", volume, way)
            for (name, volume), way in zip(volumes.items(), ways, strict=True)
        }
        tables.append(evaluate(files.pop("p"), files.pop("t"), tmp_path / "out", **files).table)
    for table in tables[1:]:
        assert_same_words(tables[0], table, 1e-4)


def test_dataset_import(tmp_path):
    built = []
    for n, ways in enumerate([[AS_IT_IS] * 2, other_ways(9, 2)]):
        raw = tmp_path / f"raw{n}"
        write_stored(raw / "imagesTr/a_0000.nii.gz", frames()[2].cropped(CROP), ways[0])
        write_stored(raw / "labelsTr/a.nii.gz", truth().cropped(CROP), ways[1])
        (raw / "dataset.json").write_text(json.dumps(description_of()))
        folder = Path(import_dataset(raw, tmp_path / f"out{n}").folder)
        built.append(sorted(folder.glob("*/*.nii.gz")))
    assert len(built[0]) == 2
    for one, other in zip(*built, strict=True):
        assert_same_in_space(one, other)
        # nnU-Net reads the arrays alone.
        assert_stored_like(one, other)


def seg_in_space(path, grid):
    """Each frame's pixels, put where the SEG itself says that they lie."""
    seg, labels = pydicom.dcmread(path), np.zeros(grid.shape, np.uint8)
    shared = seg.SharedFunctionalGroupsSequence[0]
    along, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    steps = np.array([down, along]) * np.c_[shared.PixelMeasuresSequence[0].PixelSpacing]
    for frame, mask in zip(seg.PerFrameFunctionalGroupsSequence, masks_by_gdcm(path), strict=True):
        points = frame.PlanePositionSequence[0].ImagePositionPatient + np.argwhere(mask) @ steps
        value = frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        labels[tuple(grid.indices_zyx(points).round().astype(int).T)] = value
    return labels


def test_export_of_dicom_that_is_neither_axial_nor_upright(plain, tmp_path):
    way = np.c_[(2, 0, 1), (1, -1, -1)]
    for n, frame in enumerate(frames()):
        write(tmp_path / "dicom", dicom_stored(frame, way, volume=n, AcquisitionTime=clock(3 * n)))
    result = only(annotate([tmp_path / "dicom"], tmp_path / "out"))
    assert_same_in_space(plain.labels, result.labels)
    accept([result.study], tmp_path / "out")
    exported = only(export([], tmp_path / "out", tmp_path / "seg"))
    labels = read_in_space(plain.labels)
    np.testing.assert_array_equal(seg_in_space(exported.seg, labels.grid), labels.voxels)
