import subprocess
import sys

CHECK = """
import sys
from angioflow.cli.start_up import tune_process
tune_process()
import angioflow.imaging.nifti
assert "nibabel" in sys.modules and "pydicom" not in sys.modules
import pydicom
"""


def test_nifti_loads_no_dicom_library_and_leaves_it_importable():
    subprocess.run([sys.executable, "-c", CHECK], check=True)
