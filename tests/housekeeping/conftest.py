"""One cohort with identifiers planted everywhere, taken from its sources to a scored model."""

import gzip
import json
import shutil
from types import SimpleNamespace

import nibabel as nib
import pytest

from angioflow.local.review import accept
from angioflow.local.segment import segment
from tests.dicom import clock, item, placed, write
from tests.phantoms import simulate, write_study

HEAD = {"head_mm": 90, "spacing_mm": 1.1, "frames": 6}
SECRET = "Xq7secret"
HIDING_PLACES = ["descrip", "aux_file", "intent_name", "extension", "gzip name", "trailer"]


def plant_in_dicom(folder):
    phantom = simulate(**HEAD)
    texts = ["InstitutionName", "SeriesDescription", "AccessionNumber", "StudyID", "ImageComments"]
    for frame, time_s in enumerate(phantom.times_s):
        slices = placed(
            phantom.frame(frame),
            volume=frame,
            patient=f"{SECRET}-1",
            PatientName=f"{SECRET}^Jane",
            AcquisitionTime=clock(time_s),
            OtherPatientIDsSequence=[item(PatientID=SECRET, TypeOfPatientID="TEXT")],
            **dict.fromkeys(texts, SECRET),
        )
        for dataset in slices:
            dataset.private_block(0x19, "MAKER", create=True).add_new(1, "LO", SECRET)
        write(folder, slices)


def plant_in_nifti(folder):
    write_study(folder, **HEAD, seed=2)
    for path, place in zip(sorted(folder.glob("*.nii.gz")), HIDING_PLACES, strict=True):
        image = nib.Nifti1Image.from_bytes(gzip.decompress(path.read_bytes()))
        if place == "extension":
            image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", SECRET.encode()))
        elif place in image.header:
            image.header[place] = SECRET
        stem, sidecar = f"{SECRET}_{path.name[:-7]}", path.with_name(f"{path.name[:-7]}.json")
        name = SECRET if place == "gzip name" else ""
        with (
            (folder / f"{stem}.nii.gz").open("wb") as raw,
            gzip.GzipFile(name, "wb", 1, raw) as file,
        ):
            file.write(image.to_bytes() + SECRET.encode() * (place == "trailer"))
        planted = json.loads(sidecar.read_text()) | {"PatientName": SECRET}
        (folder / f"{stem}.json").write_text(json.dumps(planted))
        path.unlink()
        sidecar.unlink()


@pytest.fixture(scope="session")
def finished(cli, tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    sources = root / SECRET
    plant_in_dicom(sources / f"{SECRET} dicom")
    plant_in_nifti(sources / f"{SECRET} nifti")
    write(sources / "single", placed(simulate(**HEAD, seed=3).frame(2), patient=f"{SECRET}-3"))
    (sources / "cohort.csv").write_text(
        f"study,patient,split\n{SECRET} dicom,{SECRET}-1,train\n{SECRET} nifti,{SECRET}-2,test\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANGIOFLOW_HOME", str(root / "home"))
        options = ["-o", root / "workspace", "--json"]
        annotated = cli("annotate", sources / "cohort.csv", *options)
        accept([row["study"] for row in annotated.rows], root / "workspace", author="test")
        (root / "quick.yaml").write_text("training: {steps: 30, preset: compact}")
        ran = cli("run", sources / "cohort.csv", "--settings", root / "quick.yaml", *options)
        model = ran.rows[-1]["model"]
        (single,), _ = segment([sources / "single"], root / "workspace", model=model)
    return SimpleNamespace(
        root=root,
        sources=sources,
        secret=SECRET,
        dicom=SimpleNamespace(**annotated.rows[0]),
        nifti=SimpleNamespace(**annotated.rows[1]),
        single=single,
        model=model,
        logs=annotated.stderr + annotated.stdout + ran.stderr + ran.stdout,
    )


@pytest.fixture
def workspace(finished, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "ANGIOFLOW_HOME", str(shutil.copytree(finished.root / "home", tmp_path / "home"))
    )
    return shutil.copytree(finished.root / "workspace", tmp_path / "workspace")
