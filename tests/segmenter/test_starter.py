"""The model that ships, and the verdicts that depend on what a model learned from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from angioflow import api
from angioflow.imaging.files import read_volume
from angioflow.imaging.head_summary import HeadSummary
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.local.models import list_models
from angioflow.local.segment import segment
from angioflow.records.dataset import LabelOrigin
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY_VEIN
from angioflow.records.models import ScanTraits, TrainingStudy
from angioflow.segmenter.label_checks import label_findings
from angioflow.segmenter.model_folder import read_model_folder
from angioflow.segmenter.predictor import Labelling
from angioflow.segmenter.request import STARTER_FOLDER
from angioflow.segmenter.scan_checks import distance_findings
from tests.phantoms import dice, simulate, stored_as

USUAL = HeadSummary(None, np.zeros(3), artery_hu=400, vein_hu=100, noise_hu=20)


def test_it_labels_a_scan_when_named_and_never_passes(tmp_path):
    assert sum(file.stat().st_size for file in STARTER_FOLDER.rglob("*")) < 5e6
    phantom = simulate(head_mm=90, spacing_mm=0.7, frames=5)
    frame = phantom.arterial_frame
    write_nifti(scan := tmp_path / "scan.nii.gz", stored_as(phantom.frame(frame)))
    with pytest.raises(BadInputError, match="--model starter"):
        segment([scan], tmp_path / "out")

    (result,), _ = segment([scan], tmp_path / "out", model="starter")
    truth = stored_as(phantom.labels(frame)).voxels
    assert dice(read_volume(Path(result.labels)).voxels == 1, truth == 1) > 0.5
    assert result.verdict == "check"
    (listed,) = list_models(tmp_path / "out")
    assert not listed.promoted
    for text in (result.reasons[0], *(Path(p).read_text() for p in (result.report, listed.report))):
        assert "never seen a patient" in text
    assert api.segment(scan, "starter").reasons == result.reasons


@pytest.fixture(scope="module")
def starter():
    return read_model_folder(STARTER_FOLDER)


def codes(starter, head=USUAL, *, simulated=False, steps=1000, **changes):
    """For a model that was fine-tuned on one study."""
    origin = LabelOrigin(kind="corrected", key="", sha256="")
    study = TrainingStudy(study="s", patient="p", frames=[0], labels=origin, simulated=simulated)
    hardest = ScanTraits(noise_hu=20, contrast_hu=300)
    training = {"base": "starter", "studies": [study], "steps": steps, "hardest": hardest}
    tuned = {"is_starter": False, "base_simulated": True, **changes}
    model = starter.exported.model_copy(
        update=tuned | {"training": starter.exported.training.model_copy(update=training)}
    )
    return [f.code for f in distance_findings(head, starter.results.plan, model, simulated=False)]


def test_only_fine_tuning_on_real_scans_ends_the_doubt(starter):
    assert codes(starter) == codes(starter, simulated=True, base_simulated=False) == []
    assert codes(starter, simulated=True) == codes(starter, steps=5) == ["simulated_model"]


def test_a_scan_unlike_those_that_it_learned_on_is_doubted(starter):
    assert codes(starter, replace(USUAL, noise_hu=45)) == ["noise"]
    assert codes(starter, replace(USUAL, artery_hu=150)) == ["weak_contrast"]
    assert codes(starter, None) == ["part_of_head"]


def test_labels_that_are_unsure_loose_or_mixed_are_doubted():
    truth, rng = simulate().labels(3), np.random.default_rng(0)

    def found(voxels, confidence=1):
        labelling = Labelling(Volume(voxels.astype(np.uint8), truth.grid), confidence)
        return [finding.code for finding in label_findings(labelling, ARTERY_VEIN)]

    striped = np.arange(truth.grid.shape[0])[:, None, None] // 6 % 2 + 1
    specks = rng.random(truth.grid.shape) < np.mean(truth.voxels > 0)
    assert found(truth.voxels) == []
    assert found(truth.voxels, confidence=0.7) == ["unsure"]
    assert found(striped * (truth.voxels > 0)) == ["mixed_labels"]
    assert found((truth.voxels > 0) | specks) == ["loose_pieces"]
