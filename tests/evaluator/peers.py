"""The libraries that the metrics are checked and timed against."""

from unittest import mock


def monai_metrics():
    import torch

    # MONAI 1.6 imports a network that uses a decorator which newer torch lacks. No metric uses it.
    with mock.patch.object(torch.jit, "interface", lambda kind: kind, create=True):
        from monai import metrics
    return metrics
