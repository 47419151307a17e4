"""Registration of a full-size hybrid study against SimpleITK, and what a first run compiles."""

import argparse
import tempfile
import time

import numpy as np
import SimpleITK as sitk

from angioflow.imaging.ct import read_ct
from angioflow.imaging.volume import transform_points
from angioflow.registration.gauss_newton import pyramid
from angioflow.registration.series import align_series
from angioflow.sources.frame_order import measured_times_s
from angioflow.stage.threads import in_threads
from tests.benchmarks.common import ANGIOFLOW, CACHE, full_size_study, measured, print_table
from tests.benchmarks.inputs import inputs_of


def tuned_simpleitk(fixed, moving, head):
    """Shrunk, with a head mask, 100,000 samples, mean squares, and steps that reach 0.02 mm."""
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMeanSquares()
    method.SetMetricFixedMask(head)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(100_000 / fixed.GetNumberOfPixels(), 1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetOptimizerAsRegularStepGradientDescent(0.5, 0.0005, 200, 0.8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInterpolator(sitk.sitkLinear)
    centre = fixed.TransformContinuousIndexToPhysicalPoint([n / 2 for n in fixed.GetSize()])
    method.SetInitialTransform(sitk.Euler3DTransform(centre))
    return method.Execute(fixed, shrunk(moving))


def shrunk(image):
    return sitk.Cast(sitk.BinShrink(image, [2, 2, 2]), sitk.sitkFloat32)


def first_run():
    study = inputs_of("small").study
    with tempfile.TemporaryDirectory(dir=CACHE) as out:
        empty = {"ANGIOFLOW_HOME": f"{out}/home", "NUMBA_CACHE_DIR": f"{out}/kernels"}
        first, second = (
            measured([ANGIOFLOW, "annotate", study, "-o", f"{out}/{turn}"], **empty)
            for turn in range(2)
        )
    print(
        f"A machine's first `annotate` takes {first.wall_s:.1f} s, which is "
        f"{first.wall_s - second.wall_s:.1f} s more than its second."
    )


def registration(study, files):
    times_s = measured_times_s(files)
    volumes = [read_ct(file) for file in files]
    pyramid(volumes[0])
    start_s = time.perf_counter()
    found = align_series(list(in_threads(pyramid, volumes)), np.array(times_s, float))
    ours_s = time.perf_counter() - start_s
    del volumes

    reference, points_mm = found.reference_frame, found.skull_points_mm[::50]
    to_truth = [sitk.ReadTransform(file) for file in sorted(study.glob("truth/*.tfm"))]

    def mapped(transform, points):
        return np.array([transform.TransformPoint(point) for point in points])

    def error_mm(frame, moved_mm):
        off_mm = mapped(to_truth[frame], moved_mm) - mapped(to_truth[reference], points_mm)
        return np.linalg.norm(off_mm, axis=1).mean()

    fixed = shrunk(sitk.ReadImage(files[reference]))
    head = (
        sitk.RelabelComponent(sitk.ConnectedComponent(sitk.BinaryErode(fixed > -300, [2] * 3))) == 1
    )
    peer_s, errors_mm = 0.0, []
    for frame, file in enumerate(files):
        if frame != reference:
            moving = sitk.ReadImage(file)
            start_s = time.perf_counter()
            transform = tuned_simpleitk(fixed, moving, head)
            peer_s += time.perf_counter() - start_s
            both = transform_points(found.matrices[frame], points_mm), mapped(transform, points_mm)
            errors_mm.append([error_mm(frame, moved_mm) for moved_mm in both])
    ours_mm, peer_mm = np.mean(errors_mm, axis=0)
    ours, peer = f"{ours_s:.1f} s, error {ours_mm:.3f} mm", f"{peer_s:.1f} s, {peer_mm:.3f} mm"
    print_table(
        ["registration", "ours", "tuned SimpleITK", "ratio"],
        [["from frames in memory", ours, peer, f"{peer_s / ours_s:.1f} times as fast"]],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["registration", "first-run"])
    only = parser.parse_args().only
    if only != "first-run":
        study = full_size_study()
        registration(study, sorted(study.glob("frames/*.nii.gz")))
    if only != "registration":
        first_run()


if __name__ == "__main__":
    main()
