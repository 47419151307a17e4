"""The stage as the black-blood pipeline calls it: thin tubes, boxes of one lattice, both units."""

import json

import numpy as np
import pytest
from scipy import ndimage

from angioflow.evaluator.request import EVALUATOR, EvaluationRequest, EvaluationSettings, ScoredScan
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Grid, Volume, bounding_box
from angioflow.local.evaluate import evaluate
from angioflow.records.errors import BadInputError
from angioflow.records.labels import LabelVersion
from angioflow.records.lsa import LSA, SIDES
from angioflow.stage.runner import run_stage
from angioflow.store.workspace import Workspace
from tests.browser import browser, show  # noqa: F401
from tests.evaluator.cohorts import read_rows, values_in
from tests.evaluator.test_evaluate import cell
from tests.phantoms import stored_as

LATTICE = Grid.axial((80, 60, 60), (0.7, 0.5, 0.5), (2, -9, 11))
GOOD, SLOW, OOF = "connected-1a2b3c4d5e", "highres-0f9e8d7c6b", "oof"
# The share of each tube that is found, and the number of tubes that are made up.
SKILLS = {GOOD: (0.9, 0), SLOW: (0.6, 1), OOF: (0.3, 5)}


def tubes(seed, count, found=1.0, grid=LATTICE):
    voxels = np.zeros(grid.shape, bool)
    along = np.linspace(0, found, 400)[:, None]
    for n in range(count):
        rng = np.random.default_rng([seed, n])
        start, stop = rng.uniform([[0.1, 0.4, 0.4], [0.6, 0.1, 0.1]], [[0.15, 0.6, 0.6], [0.9] * 3])
        path = start + (stop - start) * along + 0.04 * np.sin(along * rng.uniform(3, 9, 3))
        voxels[tuple((path * grid.shape).astype(int).T)] = True
    return ndimage.binary_dilation(voxels, np.ones((1, 2, 2))).view(np.uint8)


def kept(workspace, name, volume):
    write_nifti(workspace.store.local_path(f"inputs/{name}.nii.gz"), volume)
    return workspace.keep(f"inputs/{name}.nii.gz")


def tight(voxels, grid=LATTICE):
    return Volume(voxels, grid).cropped(bounding_box(voxels))


def scan_of(workspace, case, truth, predictions, **more):
    labels = kept(workspace, case, truth)
    return ScoredScan(
        case=case,
        patient=case.partition("_")[0],
        truth=LabelVersion(kind="supplied", frame=0, label_set=LSA, labels=labels),
        predictions={m: kept(workspace, f"{case}-{m}", each) for m, each in predictions.items()},
        **more,
    )


def scored(workspace, scans, unit="both", **more):
    request = EvaluationRequest(
        scans=scans,
        prediction_labels=dict.fromkeys(scans[0].predictions, LSA),
        settings=EvaluationSettings(unit=unit),
        **more,
    )
    record = run_stage(workspace, EVALUATOR, "cohort", request).record
    files = (record.table, record.summary, record.report, *record.other_tables)
    return {path.name: path for path in map(workspace.fetch, files)}


def summary_of(files):
    return json.loads(files["summary.json"].read_text())


def hemispheres(workspace, skills=SKILLS, grid=LATTICE):
    scans = []
    for n in range(14):
        rng, stems = np.random.default_rng(n), 3 + n % 4
        predictions, measures = {}, {}
        for model, (found, false) in skills.items():
            voxels = tubes(n, stems, found * rng.uniform(0.9, 1.1), grid)
            predictions[model] = tight(voxels | tubes(100 + n, false, 1, grid), grid)
            measures[model] = {"stems": stems + false * (n % 2), "length_mm": found * 40.5 * stems}
        if n:
            measures[GOOD]["radius_mm"] = 0.45
        true = {"stems": stems, "length_mm": 40.5 * stems, "radius_mm": 0.4}
        truth, case = tight(tubes(n, stems, 1, grid), grid), f"s-{n // 2}_{SIDES[n % 2]}"
        scans.append(
            scan_of(workspace, case, truth, predictions, true_measures=true, measures=measures)
        )
    return scans


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    return Workspace.open(tmp_path_factory.mktemp("hemispheres"))


@pytest.fixture(scope="module")
def scans(space):
    return hemispheres(space)


@pytest.fixture(scope="module")
def files(space, scans):
    notes = ["<b>300</b> of 40,000 steps"]
    return scored(space, scans, whole_truth=True, undertrained=[SLOW], notes=notes)


def test_both_units_give_each_units_scores_and_cost_no_power(space, scans):
    few = [scan.model_copy(update={"measures": {}}) for scan in scans[::4]]
    both, mm, voxels = (
        summary_of(scored(space, few, unit, whole_truth=True)) for unit in ("both", "mm", "voxels")
    )
    distances = [mean for mean in voxels["means"] if mean["metric"].endswith("_voxels")]
    assert sorted(both["means"], key=str) == sorted(mm["means"] + distances, key=str)
    assert cell(distances, model=OOF, metric="hd95_voxels")["value"] > 0
    assert both["comparisons"] == mm["comparisons"]


@pytest.mark.parametrize("apart", [False, True])
def test_boxes_of_one_lattice_score_as_the_whole_scan_does(tmp_path, apart):
    workspace, truth, prediction = Workspace.open(tmp_path), tubes(0, 4, 0.5), tubes(0, 6)
    prediction[: 55 if apart else 15] = 0
    boxes = scan_of(workspace, "a", stored_as(tight(truth)), {"m": stored_as(tight(prediction))})
    whole = scan_of(workspace, "b", Volume(truth, LATTICE), {"m": Volume(prediction, LATTICE)})
    files = scored(workspace, [boxes, whole], whole_truth=True)
    values = values_in(files["scores.csv"])
    a, b = ({key[3]: v for key, v in values.items() if key[0] == case} for case in "ab")
    assert a == pytest.approx(b, abs=1e-4)
    assert a["precision"] == pytest.approx((truth & prediction).sum() / prediction.sum(), abs=1e-6)
    assert "resampled" not in files["report.html"].read_text("utf-8")


def test_a_truth_that_is_a_crop_says_nothing_of_what_lies_outside_it(tmp_path):
    workspace, whole = Workspace.open(tmp_path), Volume(tubes(0, 4), LATTICE)
    scan = scan_of(workspace, "a", whole.cropped(np.s_[:30, :, :]), {"m": whole})
    paths = (workspace.fetch(each) for each in (scan.predictions["m"], scan.truth.labels))
    on_files = evaluate(*paths, tmp_path / "out", settings=EvaluationSettings(unit="both"))
    assert "outside the truth's grid and is not scored" in on_files.findings.case_notes[0]
    for table in (on_files.table, scored(workspace, [scan])["scores.csv"]):
        assert values_in(table)["a", "binary", "vessel", "hd95_voxels"] == 0


def test_boxes_too_far_apart_and_unknown_models_are_refused(tmp_path):
    workspace, truth = Workspace.open(tmp_path), tight(tubes(0, 2))
    far = Volume(truth.voxels, truth.grid.subgrid(truth.grid.shape, (2000, 2000, 2000)))
    scans = [scan_of(workspace, "a", truth, {"m": far})]
    with pytest.raises(BadInputError, match="all are of one scan"):
        scored(workspace, scans, whole_truth=True)
    with pytest.raises(BadInputError, match="n is not among the scored models"):
        scored(workspace, scans, undertrained=["n"])


def test_an_undertrained_model_is_marked_and_may_win_but_not_lose(files):
    rows = read_rows(files["comparisons.csv"])
    for metric in ("dice", "avd_mm"):
        lost = cell(rows, model=GOOD, against=SLOW, metric=metric)
        assert [lost[name] for name in ("low", "high", "p", "p_adjusted")] == [""] * 4
        assert lost["undertrained"] == "against"
        for winner in (GOOD, SLOW):
            assert float(cell(rows, model=winner, against=OOF, metric=metric)["p_adjusted"]) < 0.05
    for name in ("scores.csv", "means.csv", "measures.csv", "measures_agreement.csv"):
        marks = {(row["model"], row["undertrained"]) for row in read_rows(files[name])}
        assert marks == {(GOOD, "False"), (SLOW, "True"), (OOF, "False")}
    assert summary_of(files)["undertrained"] == [SLOW]


def test_a_loss_is_withheld_whichever_model_is_named_first(space, scans):
    rows = summary_of(scored(space, scans[:4], whole_truth=True, undertrained=[GOOD, SLOW]))
    assert cell(rows["comparisons"], against=SLOW, metric="dice")["undertrained"] == "both"
    turned = [
        scan.model_copy(update={"predictions": dict(reversed(scan.predictions.items()))})
        for scan in scans[:4]
    ]
    rows = summary_of(scored(space, turned, whole_truth=True, undertrained=[SLOW]))["comparisons"]
    for metric in ("dice", "hd95_mm"):
        assert cell(rows, model=SLOW, against=GOOD, metric=metric)["p"] is None
        assert cell(rows, model=OOF, against=GOOD, metric=metric)["p"] == 0.5


def test_measurements_are_set_against_the_truths(files):
    rows = summary_of(files)["measures_agreement"]
    stems, length = (cell(rows, model=OOF, quantity=name) for name in ("stems", "length_mm"))
    true = 3 + np.arange(14) % 4
    assert (stems["bias"], stems["mean_absolute_error"], stems["exact"]) == (2.5, 2.5, 0.5)
    expected = np.corrcoef(true, true + 5 * (np.arange(14) % 2))[0, 1]
    assert stems["correlation"] == pytest.approx(expected)
    assert length["bias"] == pytest.approx(-0.7 * 40.5 * true.mean())
    assert length["low"] < length["bias"] < length["high"]
    assert length["exact"] is None
    some, none = (cell(rows, model=model, quantity="radius_mm") for model in (GOOD, OOF))
    assert (some["cases"], some["undefined"], some["correlation"]) == (13, 1, None)
    assert (none["cases"], none["bias"]) == (0, None)
    row = cell(read_rows(files["measures.csv"]), case="s-0_right", model=OOF, quantity="stems")
    assert (float(row["truth"]), float(row["value"])) == (4, 9)


def test_the_page_gives_the_papers_figures(files, show):  # noqa: F811
    page = show(files["report.html"])
    assert page.locator(".banner li").first.inner_text() == "<b>300</b> of 40,000 steps"
    assert summary_of(files)["notes"][0] == "<b>300</b> of 40,000 steps"
    shares, distances = ["Dice ↑", "clDice ↑"], ["95HD, mm ↓", "AVD, mm ↓"]
    assert page.locator("table").first.locator("th").all_inner_texts()[2:] == [
        *(*shares, distances[0], "95HD, voxels ↓", distances[1], "AVD, voxels ↓")
    ]
    plots = page.locator("section:has-text('Spread over') svg:visible")
    assert [plot.get_attribute("aria-label") for plot in plots.all()] == shares + distances
    tests = page.locator("section:has-text('Differences between') table").first
    assert tests.locator("th").all_inner_texts()[1:] == shares + distances
    over_undertrained, over_oof, _ = tests.locator("tbody tr").all()
    assert (over_undertrained.locator("b").count(), over_oof.locator("b").count()) == (0, 4)
    assert over_undertrained.inner_text().count("not tested") == 4
    captions = page.locator(".beside").first.locator("figcaption").all_inner_texts()
    assert [c.split(",")[0] for c in captions] == ["truth", GOOD, f"{SLOW} (undertrained)", OOF]
    text = page.locator("body").text_content()
    assert text.count(SLOW) == text.count(f"{SLOW} (undertrained)") + 1
    assert not any(word in text.lower() for word in ("vein", "venous", "phase", "arteri"))
