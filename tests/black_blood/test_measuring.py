"""`lsa measure` and `lsa segment --model oof`, which need no model."""

from pathlib import Path

import numpy as np

from angioflow.imaging.nifti import write_nifti
from angioflow.local import lsa
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject
from angioflow.pipelines.settings import load_settings
from tests.black_blood.results import dice, only, rows


def test_flux_starts_labels_with_no_model(subject):
    images, labels, workspace = subject()
    scan = only(lsa.segment(images, workspace, model="oof"))
    assert (scan.method, scan.verdict) == ("oof", "check")
    assert dice(scan.labels, labels) > 0.25


def test_a_noisy_scan_fails_and_a_scan_of_elsewhere_keeps_its_row(subject, tmp_path):
    images, labels, workspace = subject(noise=0.2)
    assert "noise is" in " ".join(only(lsa.measure(images, labels, workspace)).reasons)
    head = simulate_subject(BlackBloodSettings(whole_head=True, spacing_mm=(1, 1, 1)), 3).scan
    top = head.canonical().cropped((slice(-55, None), slice(None), slice(None)))
    write_nifti(tmp_path / "top.nii.gz", top)
    done = lsa.segment([*images, tmp_path / "top.nii.gz"], workspace, model="oof")
    (failure,) = done.failures
    assert "top.nii.gz" in str(failure.error)
    assert "--centre-mm" in str(failure.error)
    assert [(row["side"], row["verdict"]) for row in rows(done.table)] == [
        ("left", "fail"),
        ("right", "fail"),
        ("", "fail"),
    ]


def on_left(made):
    return (
        made.labels.grid.points_mm(np.moveaxis(np.indices(made.labels.grid.shape), 0, -1))[..., 0]
        > made.region[0, 3]
    )


def test_labels_of_one_side_in_several_colours(subject):
    def change(labels, made):
        return (
            labels * on_left(made) * (1 + np.arange(len(labels), dtype=np.uint8) % 3)[:, None, None]
        )

    scan = only(lsa.measure(*subject(change=change, stems=(4, 3))))
    assert (scan.verdict, scan.left["stems"], scan.right) == ("pass", 4, None)


def test_mirrored_labels_are_caught(subject):
    scan = only(lsa.measure(*subject(change=lambda labels, _: labels[..., ::-1])))
    assert scan.verdict == "fail"
    assert "no darker" in " ".join(scan.reasons)


def test_a_labelled_parent_artery_is_named_and_can_be_left_out(subject):
    def change(labels, _):
        labels[10:17, 40:47, 60:120] = 5
        return labels

    given = subject(change=change, stems=(3, 3))
    assert "--label-values 1 " in " ".join(only(lsa.measure(*given)).reasons)
    scan = only(lsa.measure(*given, load_settings(None, {"lsa.label_values": [1]})))
    assert (scan.verdict, scan.left["stems"], scan.right["stems"]) == ("pass", 3, 3)


def test_a_moved_crop_reports_the_labels_that_it_loses(subject):
    given = subject(whole_head=True, spacing_mm=(0.7, 0.7, 0.7))
    found = only(lsa.measure(*given))
    made = simulate_subject(BlackBloodSettings(whole_head=True, spacing_mm=(0.7, 0.7, 0.7)), 30)
    moved = only(lsa.measure(*given, centre_lps_mm=tuple((made.region @ [0, 0, -30, 1])[:3])))
    assert "The crop loses" not in " ".join(found.reasons)
    assert "The crop loses" in " ".join(moved.reasons)
    assert dice(moved.labels, given[1]) == 1


def test_a_stray_click_does_not_make_a_side_labelled(subject):
    def change(labels, made):
        left = on_left(made)
        labels[*np.argwhere(labels * ~left)[1:].T] = 0
        return labels

    done = lsa.measure(*subject(change=change, spacing_mm=(0.7, 0.7, 0.7)))
    assert only(done).right is None
    assert "slip of the brush (voxels: 1)" in " ".join(only(done).reasons)
    assert [(row["side"], row["stems"] != "") for row in rows(done.table)] == [
        ("left", True),
        ("right", False),
    ]


def test_a_scan_that_is_unreadable_or_unlabelled_keeps_its_row(subject, tmp_path):
    (image,), _, workspace = subject(spacing_mm=(1, 1, 1))
    (broken := tmp_path / "Smith.nii.gz").write_bytes(b"cut off")
    done = lsa.measure([broken, image], None, workspace)
    assert [row["reasons"] for row in rows(done.table)] == ["no_label", "unreadable"]
    assert [row["source"] for row in done.rows] == [str(image), str(broken)]
    assert "Smith" not in Path(done.table).read_text()


def test_a_centre_that_still_holds_is_told_and_can_be_taken_back(subject):
    given = subject(spacing_mm=(1, 1, 1))
    lsa.measure(*given, centre_lps_mm=(-900, 0, 0))
    (failure,) = lsa.measure(*given).failures
    assert "--find-centre" in str(failure.error)
    centre = simulate_subject(BlackBloodSettings(spacing_mm=(1, 1, 1)), 30).region[:3, 3]
    lsa.measure(*given, centre_lps_mm=tuple(centre))
    assert "given centre" in " ".join(only(lsa.measure(*given)).notes)
    assert not only(lsa.measure(*given, centre_lps_mm="auto")).notes
