"""Trace the LSAs one by one, as smooth curves through the whitened crop.

First come the vessels that the network points to, then their faint tips, and then the branches
that leave them. Each takes its voxels, so that no darkness counts twice.
"""

import numpy as np
from scipy.spatial.distance import cdist

from angioflow.black_blood.centring import centred, normals, tangents
from angioflow.black_blood.evidence import OTHER_TUBE, Evidence
from angioflow.black_blood.lines import best_line, directions
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.black_blood.tracking import Search, Start, Track, followed, normal_draws
from angioflow.imaging.volume import Floats, Grid, Volume

_CLEAR = Search((0.12, 0.12, 0.06), (0.02, 0.015, 0.02), 1.2, ends_per_mm=0.1, particles=1000)
_BRANCH = Search((0.08, 0.03, 0.035), (0.006, 0.004, 0.012), 1.4, ends_per_mm=0.05, particles=5000)
_TIP = Search((0.1, 0.07, 0.035), (0.006, 0.004, 0.016), 0.65, ends_per_mm=0.02, particles=12_000)

_SEED_LOG_ODDS, _SURE_LOG_ODDS = -3.0, -2.0
# A network that has barely learned points everywhere.
_MOST_SEEDS, _MOST_SEED_VOXELS, _MOST_FORKS = 100, 50_000, 800
_SEED_LEAN_RAD, _SEED_APART_RAD = np.radians(75), 0.16
_UP = np.array([1.0, 0, 0])
_RUN_UP_MM, _TIP_RUN_UP_MM, _BEND_MM = 3.0, 7.0, 10.0
# The network's part of a track ends where it is no longer sure of this share of the points.
_SURE_SHARE = 0.3

_NEAR_PARENT_MM, _AT_PARENT_MM, _TOUCHING_MM = 3.0, 0.7, 1.5
# How much of a vessel the network must be sure of, by what it starts from.
_SURE_STEM_MM, _SURE_BRANCH_MM, _SURE_LOOSE_MM = 4.0, 6.0, 18.0
# Without the network, the log-likelihood ratio and the length that make a stem or a branch.
_STEM_RATIO, _STEM_MM, _BRANCH_RATIO, _BRANCH_MM = 15.0, 9.0, 3.0, 5.0
# Even so, it must not rule the vessel out.
_LEAST_MEAN_LOG_ODDS = -8.0
_LEAST_RISE = 0.35
# A branch is compared with its parent over this length. It may seem darker by so much noise.
_COMPARED_MM, _DARKER_DEVIATIONS = 7.0, 1.0
_DARK_END_DEVIATIONS = 3.0
# Branches leave at a shallow angle more often than at a wide one: the slope is log-normal.
_FORK_STRETCH_MM, _FORK_SLOPE, _FORK_SLOPE_SPREAD = 2.0, 0.28, 0.55
# A line of this sigma is another tube if it is this clear, and darker than a vessel of this radius.
_TUBE_SIGMA_MM, _TUBE_DEVIATIONS, _TUBE_RADIUS_MM = 1.0, 6.5, 0.19


def traced(evidence: Evidence, parent: ParentArtery) -> list[Floats]:
    """Each vessel's centreline, from its low end to its tip, with points a step apart."""
    vessels = _clear_vessels(evidence, parent)
    evidence.level()
    _take_other_tubes(evidence)
    for number, points_mm in enumerate(vessels, 1):
        evidence.release(points_mm, number)
        vessels[number - 1] = _with_tip(points_mm, evidence)
        evidence.take(vessels[number - 1], number)
    _add_branches(vessels, evidence)
    return vessels


def _clear_vessels(evidence: Evidence, parent: ParentArtery) -> list[Floats]:
    """Track from the voxels that the network likes best, as long as any is left."""
    seeds = np.flatnonzero(evidence.log_odds > _SEED_LOG_ODDS)
    seeds = seeds[np.argsort(-evidence.log_odds.take(seeds), kind="stable")[:_MOST_SEED_VOXELS]]
    ways, run_up = directions(_UP, _SEED_LEAN_RAD, _SEED_APART_RAD), evidence.steps(_RUN_UP_MM)
    lines_mm = ways[:, None] * np.arange(-run_up, run_up + 1)[:, None] * evidence.step_mm
    vessels: list[Floats] = []
    for _ in range(_MOST_SEEDS):
        if not len(seeds):
            break
        seed_mm = np.array(np.unravel_index(seeds[0], evidence.grid.shape)) * evidence.spacing_mm
        way = ways[evidence.at(evidence.darkness, seed_mm + lines_mm).sum(axis=1).argmax()]
        track = _through(Start(seed_mm, way), evidence)
        tried = evidence.near(np.r_[track.points_mm, [seed_mm]], 1.5 * evidence.taken_mm)
        seeds = seeds[~np.isin(seeds, tried, kind="sort")]
        if (points_mm := _artery_in(track, vessels, evidence, parent)) is not None:
            vessels.append(points_mm)
            evidence.take(points_mm, len(vessels))
    return vessels


def _through(seed: Start, evidence: Evidence) -> Track:
    """The course through a point. Each half is tracked after a run-up along the other."""
    run_up = evidence.steps(_RUN_UP_MM)

    def turned_at(points_mm: Floats, index: int) -> Track:
        way = points_mm[max(index - run_up, 0)] - points_mm[index]
        start = Start(points_mm[index], way / np.linalg.norm(way))
        return followed(evidence, _CLEAR, start, _RUN_UP_MM)

    first_mm = followed(evidence, _CLEAR, seed, _RUN_UP_MM).points_mm[: 2 * run_up]
    down = turned_at(first_mm, len(first_mm) - 1)
    turn = min(len(first_mm) + run_up, len(down.points_mm)) - 1
    rise, below = turned_at(down.points_mm, turn), down.log_ratios[-1] - down.log_ratios[turn:]
    return Track(
        np.r_[down.points_mm[turn:][::-1], rise.points_mm],
        np.r_[below[::-1], below[0] + rise.log_ratios],
    )


def _artery_in(
    track: Track, vessels: list[Floats], evidence: Evidence, parent: ParentArtery
) -> Floats | None:
    """The part of a track that is a stem or a branch, if any."""
    points_mm, free = track.points_mm, evidence.is_free(track.points_mm)
    sure = evidence.at(evidence.log_odds, points_mm) > _SURE_LOG_ODDS
    sure_mm = np.sum(sure & free) * evidence.step_mm
    first = int(sure.argmax())
    last = first + int(np.cumsum(sure[first:] - _SURE_SHARE).argmax())
    parent_mm = parent.distance_mm(evidence.lps_mm(points_mm), 2 * _NEAR_PARENT_MM)
    if parent_mm.min() < _NEAR_PARENT_MM:
        # A track runs on into the parent artery.
        leaves = int(np.flatnonzero(parent_mm <= max(parent_mm.min(), _AT_PARENT_MM))[-1])
        first = min(first, leaves) if sure.any() else leaves
        if sure_mm < _SURE_STEM_MM:
            last, ratio = len(sure) - 1, track.log_ratios[-1] - track.log_ratios[first]
            if ratio < _STEM_RATIO or free[first:].sum() * evidence.step_mm < _STEM_MM:
                return None
    elif sure_mm < _SURE_LOOSE_MM:
        if sure_mm < _SURE_BRANCH_MM or not vessels:
            return None
        low_mm = points_mm[: first + 1]
        gaps_mm = [cdist(each, low_mm).min(axis=0) for each in vessels]
        nearest, first = map(int, np.unravel_index(np.argmin(gaps_mm), (len(vessels), first + 1)))
        if gaps_mm[nearest][first] > _TOUCHING_MM or _is_darker(
            points_mm[first:], vessels[nearest], evidence
        ):
            return None
    points_mm = _without_dark_end(points_mm[first : last + 1], evidence)
    return centred(points_mm, evidence) if _is_plausible(points_mm, evidence) else None


def _without_dark_end(points_mm: Floats, evidence: Evidence) -> Floats:
    """An artery thins towards its tip. A much darker end is a perivascular space that drew the
    track away."""
    sums = np.r_[0, evidence.at(evidence.whole, points_mm[::-1]).cumsum()]
    count = evidence.steps(_COMPARED_MM)
    tails = np.arange(evidence.steps(_RUN_UP_MM), min(2 * count, len(points_mm) - count))
    excess = sums[tails] / tails - (sums[tails + count] - sums[tails]) / count
    deviations = excess / (evidence.spread * np.sqrt(1 / tails + 1 / count))
    if deviations.max(initial=0) < _DARK_END_DEVIATIONS:
        return points_mm
    return points_mm[: -tails[deviations.argmax()]]


def _is_plausible(points_mm: Floats, evidence: Evidence) -> bool:
    """Whether it rises, as LSAs do, and runs where the network allows one."""
    length_mm = len(points_mm) * evidence.step_mm
    return bool(
        length_mm > _RUN_UP_MM
        and (points_mm[-1] - points_mm[0]) @ _UP > _LEAST_RISE * length_mm
        and evidence.at(evidence.log_odds, points_mm).mean() > _LEAST_MEAN_LOG_ODDS
    )


def _is_darker(branch_mm: Floats, stem_mm: Floats, evidence: Evidence) -> bool:
    """A branch is no wider than the vessel that it leaves. A perivascular space often is."""
    count = evidence.steps(_COMPARED_MM)
    around = np.argsort(np.linalg.norm(stem_mm - branch_mm[0], axis=1), kind="stable")[:count]
    own = evidence.at(evidence.whole, branch_mm[evidence.is_free(branch_mm)][:count])
    noise = evidence.spread * np.sqrt(1 / len(own) + 1 / len(around))
    excess = own.mean() - evidence.at(evidence.whole, stem_mm[around]).mean()
    return bool(excess > _DARKER_DEVIATIONS * noise)


def _take_other_tubes(evidence: Evidence) -> None:
    """What is still very dark is a perivascular space or a vein, and would draw faint tracks."""
    residue = Volume(evidence.darkness, Grid.axial(evidence.grid.shape, evidence.spacing_mm))
    lines = best_line(residue, _TUBE_SIGMA_MM, _UP[::-1], 90).voxels
    gain = evidence.spread * np.sqrt(2 * np.sqrt(np.pi) * _TUBE_SIGMA_MM / evidence.step_mm)
    least = max(_TUBE_DEVIATIONS, gain * evidence.darkness_of(_TUBE_RADIUS_MM))
    evidence.take(np.argwhere(lines > least) * evidence.spacing_mm, OTHER_TUBE)


def _with_tip(points_mm: Floats, evidence: Evidence) -> Floats:
    """Track a vessel's last stretch again, and on from there, now as a fainter one."""
    at = max(len(points_mm) - evidence.steps(_TIP_RUN_UP_MM), len(points_mm) // 2)
    bend_per_mm = _bend_per_mm(points_mm, at - evidence.steps(_RUN_UP_MM), evidence)
    tip = followed(evidence, _TIP, Start(points_mm[at], tangents(points_mm)[at], bend_per_mm))
    return centred(np.r_[points_mm[: at + 1], tip.points_mm], evidence)


def _bend_per_mm(points_mm: Floats, first: int, evidence: Evidence) -> Floats:
    """The mean curvature from a point on. Tips and branches tend to bend as their stem does."""
    span = min(evidence.steps(_BEND_MM), len(points_mm) - 1)
    first, ways = min(max(first, 0), len(points_mm) - 1 - span), tangents(points_mm)
    return np.asarray((ways[first + span] - ways[first]) / (span * evidence.step_mm))


def _add_branches(vessels: list[Floats], evidence: Evidence) -> None:
    """Search along every vessel, and then along the branches that this adds."""
    searched, forks_left = 0, _MOST_FORKS
    while searched < len(vessels):
        forks = [(each, at) for each in vessels[searched:] for at in _stretches(each, evidence)]
        forks, searched = forks[:forks_left], len(vessels)
        forks_left -= len(forks)
        ratios = np.array([_from_fork(*fork, evidence).log_ratios[-1] for fork in forks])
        for best in np.argsort(-ratios, kind="stable")[: np.sum(ratios > _BRANCH_RATIO)]:
            # Once more, since a better track may have taken this one's voxels.
            stem_mm, first = forks[int(best)]
            track = _from_fork(stem_mm, first, evidence)
            if (
                track.log_ratios[-1] > _BRANCH_RATIO
                and evidence.is_free(track.points_mm).sum() * evidence.step_mm >= _BRANCH_MM
                and _is_plausible(track.points_mm, evidence)
                and not _is_darker(track.points_mm, stem_mm, evidence)
            ):
                points_mm = _with_tip(centred(track.points_mm, evidence), evidence)
                fork_mm = stem_mm[np.linalg.norm(stem_mm - points_mm[0], axis=1).argmin()]
                vessels.append(np.r_[np.linspace(fork_mm, points_mm[0], 3)[:-1], points_mm])
                evidence.take(vessels[-1], len(vessels))


def _stretches(stem_mm: Floats, evidence: Evidence) -> range:
    stretch = evidence.steps(_FORK_STRETCH_MM)
    return range(0, len(stem_mm) - stretch, stretch)


def _from_fork(stem_mm: Floats, first: int, evidence: Evidence) -> Track:
    """Track particles that leave one stretch of a vessel on every side."""
    stretch, draws = evidence.steps(_FORK_STRETCH_MM), normal_draws()[:3, : _BRANCH.particles, None]
    along, at = tangents(stem_mm)[first : first + stretch], np.arange(_BRANCH.particles) % stretch
    u, v = normals(along)
    out = (draws[0] * u[at] + draws[1] * v[at]) / np.hypot(draws[0], draws[1])
    slope = _FORK_SLOPE * np.exp(_FORK_SLOPE_SPREAD * draws[2])
    start = Start(
        stem_mm[first + at] + evidence.taken_mm * out,
        (along[at] + slope * out) / np.hypot(1, slope),
        _bend_per_mm(stem_mm, first, evidence),
    )
    return followed(evidence, _BRANCH, start)
