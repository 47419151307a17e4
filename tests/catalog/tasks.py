"""Each task's commands behind one interface, on the smallest scans that they accept."""

from dataclasses import replace
from functools import cache

import nibabel as nib
import numpy as np

from angioflow.black_blood.request import LSA_COHORT
from angioflow.dataset_builder.request import DATASET_BUILDER
from angioflow.imaging.nifti import write_nifti
from angioflow.local import lsa
from angioflow.local.annotate import annotate
from angioflow.local.executor import execute, plan_run
from angioflow.local.ingest import ingest
from angioflow.local.sources import find_studies
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject
from angioflow.pipelines.cohort import train_pipeline
from angioflow.pipelines.settings import Settings, changed
from angioflow.store.workspace import Workspace
from angioflow.tasks.black_blood import LSA_MEASURE
from angioflow.tasks.black_blood_training import BLACK_BLOOD
from angioflow.tasks.cta_training import CTA
from angioflow.trainer.request import PLANNING
from tests.phantoms import simulate

SETTINGS = changed(
    Settings(),
    {"dataset.max_phases": 1, "dataset.max_test_phases": 1, "lsa.methods": ["small_unet"]},
)


class _Task:
    def divide(self, workspace):
        """Run the chain up to nnU-Net. Gives the studies that it would learn from, those that
        it would be scored on, and the reasons for the rest."""
        pipeline = train_pipeline(self.task)
        end = [step.name for step in pipeline.cohort_steps].index(PLANNING.name)
        pipeline = replace(pipeline, cohort_steps=pipeline.cohort_steps[:end])
        execute(run := plan_run(Workspace.open(workspace), pipeline, SETTINGS), pipeline)
        dataset = self.task.training(run).dataset
        training = {case.study: case.origin for case in dataset.training}
        return training, self.tested(run), {e.study: e.reason for e in dataset.exclusions}


class Dynamic(_Task):
    task = CTA

    @cache  # noqa: B019
    def files(self, seed, version, folder):
        """A 4D scan and its labels. Version 1 has one frame mended, and version 2 all of them."""
        phantom = simulate(head_mm=80, spacing_mm=1.3, frames=6, seed=seed)
        frames = []
        for frame in range(6):
            write_nifti(folder / "frame.nii", phantom.frame(frame))
            image = nib.load(folder / "frame.nii", mmap=False)
            frames.append(np.asarray(image.dataobj) + (version == 2 or (version, frame) == (1, 5)))
        whole = nib.Nifti1Image(np.stack(frames, -1), image.affine)
        whole.header.set_zooms((*image.header.get_zooms(), 5.6))
        whole.header.set_xyzt_units("mm", "sec")
        write_nifti(folder / "labels.nii", phantom.labels(0))
        return whole.to_bytes(), (folder / "labels.nii").read_bytes()

    def label(self, source, workspace):
        return annotate(source, workspace)

    def predict(self, source, workspace):
        ingest(source, workspace, single=True)

    def tested(self, run):
        return {case.study: case.truth for case in run.record(DATASET_BUILDER).held_out}


class BlackBlood(_Task):
    task = BLACK_BLOOD

    @cache  # noqa: B019
    def files(self, seed, version, folder):
        """Version 1 is the same scan under another description, and version 2 has other voxels."""
        subject = simulate_subject(BlackBloodSettings(spacing_mm=(1.4,) * 3, noise=0.04), seed)
        write_nifti(folder / "scan.nii", subject.scan)
        write_nifti(folder / "labels.nii", subject.labels)
        scan = nib.load(folder / "scan.nii", mmap=False)
        scan = nib.Nifti1Image(np.asarray(scan.dataobj) + (version == 2), scan.affine)
        scan.header["descrip"] = str(version)
        return scan.to_bytes(), (folder / "labels.nii").read_bytes()

    def label(self, source, workspace):
        """The study steps of `lsa run`."""

        space = Workspace.open(workspace)
        studies, refused = find_studies(space, source, "mr", training=True)
        failed = execute(plan_run(space, LSA_MEASURE, SETTINGS, studies), LSA_MEASURE)
        return [s for s in studies if s.study not in {f.study for f in failed}], refused + failed

    def predict(self, source, workspace):
        lsa.segment(source, workspace, model="oof")

    def tested(self, run):
        return {each.study: each.origin for each in run.record(LSA_COHORT).test}
