"""Any order of commands keeps the catalogue's rules, for both tasks.

The real commands run on a real workspace. With ANGIOFLOW_FAULTS=full the search is much longer.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from angioflow.catalog.index import StudySummary, summaries
from angioflow.catalog.studies import all_states, study_state
from angioflow.local import corrections, review
from angioflow.local.forget import forget
from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.records.errors import BadInputError
from angioflow.store.workspace import Workspace
from tests.catalog.replay import replay
from tests.catalog.tasks import BlackBlood, Dynamic

FULL = os.environ.get("ANGIOFLOW_FAULTS") == "full"
PERSON_OF = {"a1": "Ann", "a2": "Ann", "b": "Bob", "c": "Cyd"}
SCANS = st.sampled_from(sorted(PERSON_OF))
SIDES = st.sampled_from(["train", "test"])
NOT_REPLAYED = {
    "ingest",
    "frames",
    "visits",
    "dataset_builder",
    "planning",
    "preprocessing",
    "trainer",
    "promotion",
}


@dataclass
class Known:
    """What the user knows of one scan that the workspace holds."""

    study: str
    refused: bool = False
    supplied: bool = False
    edited_supplied: int = 0


class Cohort(RuleBasedStateMachine):
    def __init__(self, task, root):
        super().__init__()
        self.task, self.root = task, root
        self.folder = Path(tempfile.mkdtemp(dir=root))
        self.workspace = self.folder / "workspace"
        self.versions = dict.fromkeys(PERSON_OF, 0)
        self.known = {}
        self.gone = set()
        """Studies that were replaced or forgotten, and not given again."""
        self.sides = {}
        self.said = {}
        """The side that the user last named for each person."""

    def teardown(self):
        shutil.rmtree(self.folder)

    def manifest(self, scans, *, split=None, truth=None, named=True):
        """`truth` is good, bad or missing. A column that is None is left out."""
        columns = ["study", "patient", *["split"] * bool(split)]
        columns += ["truth", *["truth_frame"] * isinstance(self.task, Dynamic)] * bool(truth)
        lines = [",".join(columns)]
        for scan in scans:
            image, labels = self.task.files(
                list(PERSON_OF).index(scan), self.versions[scan], self.root
            )
            (self.folder / f"{scan}.nii").write_bytes(image)
            (self.folder / f"{scan}-good.nii").write_bytes(labels)
            (self.folder / f"{scan}-bad.nii").write_bytes(labels[:400])
            cells = {"study": f"{scan}.nii", "patient": PERSON_OF[scan], "split": split}
            cells |= {"truth": f"{scan}-{truth}.nii", "truth_frame": "0"}
            lines.append(",".join(cells[column] for column in columns))
        (self.folder / "cohort.csv").write_text("\n".join(lines))
        return self.folder / ("cohort.csv" if named else f"{scans[0]}.nii")

    def give(self, scan, **row):
        results, failures = self.task.label(self.manifest([scan], **row), self.workspace)
        assert len(results) + len(failures) == 1
        assert bool(failures) == (row.get("truth") in ("bad", "missing")), failures
        study, before = (*results, *failures)[0].study, self.known.get(scan)
        if study and (before is None or before.study != study):
            self.gone |= {before.study} if before else set()
            self.known[scan] = Known(study)
        if known := self.known.get(scan):
            self.gone.discard(known.study)
            known.refused = bool(failures)
            known.supplied |= row.get("truth") == "good"
        if results:
            with suppress(BadInputError):
                review.accept(study, self.workspace, author="tests")

    @initialize()
    def start(self):
        # Bob's scan has no name at first.
        if isinstance(self.task, Dynamic):
            self.give("b", named=False)
        self.give("a1", truth="good")
        self.give("c", truth="good")

    @rule(scan=SCANS, truth=st.sampled_from(["good", None, "bad", "missing"]))
    def ingest(self, scan, truth):
        self.give(scan, truth=truth)

    @rule(scan=SCANS, side=SIDES, truth=st.sampled_from(["good", "bad", "missing"]))
    def move(self, scan, side, truth):
        person = PERSON_OF[scan]
        theirs = [each for each in self.known if PERSON_OF[each] == person]
        for each in theirs:
            self.give(each, split=side, truth=truth if each == scan else "good")
        if theirs:
            self.said[person] = side
            self.sides.pop(person, None)

    @rule(scan=SCANS, version=st.sampled_from([1, 2]))
    def replace(self, scan, version):
        if scan in self.known:
            study, mended = self.known[scan].study, (self.versions[scan], version) == (0, 1)
            self.versions[scan] = max(version, self.versions[scan])
            self.give(scan, truth="good")
            assert self.known[scan].study == study or not mended

    @rule(scan=SCANS)
    def damage(self, scan):
        if known := self.known.get(scan):
            path = self.manifest([scan], named=False)
            path.write_bytes(path.read_bytes()[:-9000])
            assert self.task.label(path, self.workspace)[1]
            known.refused = True

    @rule(scan=SCANS, side=SIDES)
    def predict_and_edit(self, scan, side):
        """Neither the manifest's split nor the edit may change what a model is scored against."""
        known = self.known.get(scan)
        if known and known.supplied and not known.refused and PERSON_OF[scan] in self.sides:
            self.task.predict(self.manifest([scan], split=side), self.workspace)
            if isinstance(self.task, BlackBlood):
                with suppress(BadInputError):
                    file = self.folder / f"{scan}-good.nii"
                    corrections.import_edited(
                        known.study, file, self.workspace, force=True, author="tests"
                    )

    @rule(scan=SCANS, branch=st.integers(1, 2))
    def edit(self, scan, branch):
        if (known := self.known.get(scan)) and (seen := self.state(known)):
            with suppress(BadInputError):
                corrections.drop(known.study, [branch], self.workspace, only=True, author="tests")
                known.edited_supplied += seen.origin.endswith("supplied")
            if self.state(known).version != seen.version:
                with pytest.raises(BadInputError, match="You saw"):
                    review.accept(known.study, self.workspace, seen=seen.version, author="tests")

    @rule(scan=SCANS)
    def undo(self, scan):
        with suppress(BadInputError, KeyError):
            review.undo(self.known[scan].study, self.workspace, author="tests")

    @rule(scan=SCANS)
    def forget(self, scan):
        if scan not in self.known:
            return
        before = set(self.space().store.children("studies"))
        erased = set(forget(self.known[scan].study, self.workspace).studies)
        theirs = {each for each in self.known if PERSON_OF[each] == PERSON_OF[scan]}
        assert erased - self.gone == {self.known.pop(each).study for each in theirs}
        assert set(self.space().store.children("studies")) == before - erased
        assert not [path for study in erased for path in self.workspace.rglob(f"{study}*")]
        self.gone |= erased
        self.said.pop(PERSON_OF[scan], None)
        self.sides.pop(PERSON_OF[scan], None)

    @invariant()
    def nothing_leaks_and_nothing_is_lost(self):
        try:
            training, test, left_out = self.task.divide(self.workspace)
        except BadInputError as error:
            if error.code != "no_studies" and "no patient to train on" not in error.cause:
                raise
            return
        used = training | test
        assert not self.gone & used.keys()
        assert used.keys() <= {known.study for known in self.known.values()}
        for scan, known in self.known.items():
            if known.study not in used:
                unlabelled = isinstance(self.task, BlackBlood) and not known.supplied
                assert unlabelled or known.study in left_out
                assert known.refused or "refused" not in left_out.get(known.study, "")
                continue
            person, side = PERSON_OF[scan], "test" if known.study in test else "train"
            assert not known.refused
            assert side == self.said.get(person, side) == self.sides.setdefault(person, side)
            if known.supplied and isinstance(self.task, BlackBlood):
                assert used[known.study].kind == "supplied" or known.edited_supplied

    @invariant()
    def the_index_is_up_to_date(self):
        listed = {each.study: each for each in summaries(self.space())}
        assert listed == {state.study: StudySummary.of(state) for state in all_states(self.space())}

    def space(self):
        return Workspace.open(self.workspace)

    def state(self, known):
        return study_state(self.space(), known.study)


@pytest.mark.parametrize("task", [Dynamic, BlackBlood])
def test_any_order_of_commands_keeps_the_rules(task, tmp_path, monkeypatch):
    stages = {s.entry: s for offer in WORKFLOWS.values() for s in offer.pipeline.stages()[::-1]}
    for stage in stages.values():
        if stage.name not in NOT_REPLAYED and stage.extra != "trainer":
            replay(monkeypatch, stage)
    search = settings(
        max_examples=40 if FULL else 3,
        stateful_step_count=25 if FULL else 10,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    scans = task()
    run_state_machine_as_test(lambda: Cohort(scans, tmp_path), settings=search)
