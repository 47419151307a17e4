"""From a study's artery and vein volumes to its labels, what is unsure in them, and their trees."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Grid, Volume
from angioflow.imaging.zones import Flag
from angioflow.records.labels import ARTERY, ARTERY_VEIN, VEIN, LabelSet
from angioflow.records.study import SeparationSummary, TracingSummary, TreeSummary
from angioflow.stage.threads import in_threads
from angioflow.tracing.clean_up import NO_GUESS, is_long, leads_into_cranium, unsure_mask
from angioflow.tracing.request import TracingSettings
from angioflow.tracing.segment import segment_vessels
from angioflow.vessels.graph import Forest, forests_of

# In a late territory, blood that peaks this long after others of its kind may be diluted.
LATE_S = 2.5


@dataclass(frozen=True)
class Traced:
    """The volumes lie on the reference frame's grid."""

    labels: Volume
    unsure: Volume
    unsure_until_accepted: Volume | None
    """With any territory that fills late."""
    forests: Mapping[str, Forest]
    summary: TracingSummary


def trace_vessels(
    artery_hu: Volume,
    vein_hu: Volume,
    time_to_peak_s: Volume | None,
    flags: Volume,
    separation: SeparationSummary,
    *,
    reference: Grid,
    settings: TracingSettings,
) -> Traced:
    """The first five are separation's results. The times are needed only if a territory is late."""

    def trace(image: tuple[Volume, float]) -> tuple[VoxelSet, float]:
        late = None
        if separation.late_territories and time_to_peak_s:
            late = _late_voxels(*image, time_to_peak_s, flags)
        found = segment_vessels(*image, settings.min_length_mm, flags.voxels, late)
        kept = leads_into_cranium(found, flags.voxels) & is_long(found, settings.min_length_mm)
        return found.vessels[kept], found.expected_dice

    (arteries, artery_dice), (veins, vein_dice) = in_threads(
        trace, [(artery_hu, separation.artery_noise_hu), (vein_hu, separation.vein_noise_hu)]
    )
    labels = veins.dense(VEIN, np.uint8)
    labels.reshape(-1)[arteries.flat] = ARTERY
    vessels = VoxelSet.of(labels, flags.grid)
    unsure = unsure_mask(vessels, flags.voxels)
    labels.reshape(-1)[vessels.flat[vessels.values(flags.voxels) & NO_GUESS > 0]] = 0

    volumes = [labels, unsure]
    if separation.late_territories:
        volumes.append(unsure | (flags.voxels & np.uint8(Flag.LATE) > 0))
    on_grid = [resample_labels(Volume(voxels, flags.grid), reference) for voxels in volumes]
    forests = forests_of(on_grid[0], ARTERY_VEIN)
    judged = vessels[vessels.values(flags.voxels) & (Flag.CRANIAL | Flag.LATE) == Flag.CRANIAL]
    summary = TracingSummary(
        trees=tree_summaries(on_grid[0], ARTERY_VEIN, forests),
        unsure_vessel_share=round(np.count_nonzero(judged.values(unsure)) / max(len(judged), 1), 4),
        expected_dice={"artery": round(artery_dice, 3), "vein": round(vein_dice, 3)},
    )
    return Traced(on_grid[0], on_grid[1], on_grid[2] if on_grid[2:] else None, forests, summary)


def tree_summaries(
    labels: Volume, label_set: LabelSet, forests: Mapping[str, Forest]
) -> dict[str, TreeSummary]:
    labelled = nonzero_voxels(labels)[1]
    values = {structure.name: structure.value for structure in label_set.structures}
    return {
        name: TreeSummary(
            volume_ml=round(
                np.count_nonzero(labelled == values[name]) * labels.grid.voxel_mm3 / 1000, 3
            ),
            length_mm=round(forest.length_mm, 1),
            branches=len(forest.branches),
        )
        for name, forest in forests.items()
    }


def _late_voxels(enhancement: Volume, noise_hu: float, peaks_s: Volume, flags: Volume) -> VoxelSet:
    voxels = VoxelSet.of(enhancement.voxels, enhancement.grid)
    peak_s, in_territory = (
        voxels.values(peaks_s.voxels),
        voxels.values(flags.voxels) & Flag.LATE > 0,
    )
    usual = ~in_territory & (voxels.values(enhancement.voxels) > 6 * noise_hu)
    return voxels[
        in_territory & (peak_s > (np.median(peak_s[usual]) if usual.any() else np.inf) + LATE_S)
    ]
