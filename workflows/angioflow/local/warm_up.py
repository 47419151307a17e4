"""Compile the kernels of tracing and of the reports, by running them on one small tube."""

import gc


def warm_up() -> None:
    """In the order in which a study needs them. Each import waits until it is needed, too."""
    import numpy as np

    from angioflow.imaging.volume import Grid, Volume
    from angioflow.tracing.snake import trace_ridges

    grid, tube = Grid.axial((9, 9, 24), 1.0), np.zeros((9, 9, 24), bool)
    tube[3:6, 3:6, 2:-2] = True
    trace_ridges(tube.astype(np.float32), tube, np.array([[4, 4, 12]]), grid.spacing_zyx_mm)

    from angioflow.vessels.graph import forest_of

    forest_of(Volume(tube, grid))

    from angioflow.imaging.resample import resample

    resample(Volume(tube.astype(np.int16), grid), grid.respaced(1.3))


if __name__ == "__main__":
    gc.disable()
    warm_up()
