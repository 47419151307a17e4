"""The stages that lead up to the networks: the crop, the cohort's atlas, and the channels."""

import json
from collections.abc import Iterator

import numpy as np

from angioflow.black_blood.alignment import typical_anatomy
from angioflow.black_blood.channels import Placed
from angioflow.black_blood.crop import Cropped
from angioflow.black_blood.flux_labels import best_threshold, flux_within
from angioflow.black_blood.geometry import Region
from angioflow.black_blood.regional_mask import prevalence_of, regional_mask
from angioflow.black_blood.request import (
    LSA_ATLAS,
    AtlasRequest,
    ChannelsRequest,
    Cohort,
    CohortRequest,
    CropRequest,
    Learned,
)
from angioflow.black_blood.segment import Atlas, coarse_crop, crop_scan, network_channels
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import nonzero_voxels
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.volume import Array, Mask
from angioflow.records.dataset import description_of
from angioflow.records.lsa import (
    ANATOMY,
    CHANNELS,
    LSA,
    REGIONAL_MASK,
    SIDES,
    Channels,
    Crop,
)
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt, run_stage
from angioflow.store import layout


def crop(request: CropRequest, attempt: Attempt) -> Crop:
    region, cut = crop_scan(stored_volume(attempt, request.image), request.centre_lps_mm)
    return Crop(
        region_to_lps=region.to_lps.tolist(),
        raw=keep_volume(attempt, "raw", cut.raw),
        denoised=keep_volume(attempt, "denoised", cut.denoised),
        noise=cut.noise,
        covered=cut.covered,
    )


def stored_crop(attempt: Attempt, crop: Crop) -> Cropped:
    raw, denoised = (stored_volume(attempt, file) for file in (crop.raw, crop.denoised))
    return Cropped(raw, denoised, crop.noise, crop.covered)


def make_cohort(request: CohortRequest, attempt: Attempt) -> Cohort:
    needed = AtlasRequest(training=request.training, with_flux=request.with_flux)
    learned = run_stage(attempt.workspace, LSA_ATLAS, layout.COHORT, needed).record
    return Cohort(**dict(request), **dict(learned))


def learn(request: AtlasRequest, attempt: Attempt) -> Learned:
    subjects = request.training
    anatomy, matrices = typical_anatomy(
        [coarse_crop(stored_volume(attempt, subject.crop.denoised)) for subject in subjects],
        [np.array(subject.crop.region_to_lps) for subject in subjects],
    )
    regions = [Region(matrix) for matrix in matrices]
    prevalence = prevalence_of(
        [
            region.own_mm(nonzero_voxels(stored_volume(attempt, side.labels.labels))[0].points_mm())
            for subject, region in zip(subjects, regions, strict=True)
            for side in subject.truth.values()
        ]
    )

    def fluxes() -> Iterator[tuple[Array, Mask, int]]:
        for done, (subject, region) in enumerate(zip(subjects, regions, strict=True)):
            report_progress("choosing OOF's threshold", done, len(subjects))
            placed = Placed(stored_volume(attempt, subject.crop.denoised), prevalence, region)
            for side, truth in subject.truth.items():
                image, here = placed.hemisphere(side)
                labels = stored_volume(attempt, truth.labels.labels)
                inside = resample_labels(labels, image.grid).voxels != 0
                yield flux_within(image, regional_mask(here)), inside, int(labels.voxels.sum())

    attempt.path("dataset.json").write_text(
        json.dumps(description_of(CHANNELS, LSA, sum(len(s.truth) for s in subjects)), indent=1)
    )
    return Learned(
        atlas={
            name: keep_volume(attempt, name.removesuffix(".nii.gz"), volume)
            for name, volume in ((ANATOMY, anatomy), (REGIONAL_MASK, prevalence))
        },
        flux_threshold=best_threshold(fluxes()) if request.with_flux else None,
        description=attempt.keep("dataset.json"),
    )


def make_channels(request: ChannelsRequest, attempt: Attempt) -> Channels:
    anatomy, prevalence = (
        stored_volume(attempt, request.atlas[f]) for f in (ANATOMY, REGIONAL_MASK)
    )
    region, atlas = Region.of(request.crop), Atlas(anatomy, prevalence, request.usual_noise)
    cut, sides, labels = stored_crop(attempt, request.crop), {}, {}
    hemispheres, correlation = network_channels(cut, region, atlas, request.truth or SIDES)
    for side, channels in hemispheres.items():
        sides[side] = [
            keep_volume(attempt, f"{side}_{name}", region.as_left(side, channel))
            for name, channel in zip(CHANNELS, channels, strict=True)
        ]
        if request.truth:
            truth = stored_volume(attempt, request.truth[side].labels.labels)
            target = resample_labels(truth, channels[0].grid)
            labels[side] = keep_volume(attempt, f"{side}_labels", region.as_left(side, target))
    return Channels(sides=sides, labels=labels, atlas_correlation=correlation)
