"""Readers of DICOM SEG that share no code with the writer."""

import shutil
import subprocess

import gdcm
import numpy as np
import pytest


def masks_by_gdcm(path):
    reader = gdcm.ImageReader()
    reader.SetFileName(str(path))
    assert reader.Read()
    image = reader.GetImage()
    packed = np.frombuffer(image.GetBuffer().encode("utf-8", "surrogateescape"), np.uint8)
    shape = image.GetDimensions()[::-1]
    bits = np.unpackbits(packed, count=np.prod(shape), bitorder="little")
    return bits.reshape(-1, *shape[-2:]).astype(bool)


def faults_by_dciodvfy(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs Debian's dicom3tools")
    lines = (
        subprocess.run(["dciodvfy", path], capture_output=True)
        .stderr.decode("latin-1")
        .splitlines()
    )
    assert "Segmentation" in lines
    return [line for line in lines if line.startswith("Error")]
