"""Write CT as DICOM, in the layouts that scanners use."""

from datetime import datetime, timedelta

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

AXIAL = (1, 0, 0, 0, 1, 0)
SPACING_YX_MM = (0.6, 0.5)
ORIGIN_MM = (-10, -20, -30)
GAP_MM = 1.5
START = datetime(2024, 3, 9, 23, 59, 57)


def new_uid(*seeds):
    return uid.generate_uid(entropy_srcs=[repr(seeds)])


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def clock(time_s, form="%H%M%S.%f"):
    return (START + timedelta(seconds=time_s)).strftime(form)


def instance(kind, *, patient="P1", visit=0, series=1, name=0, **tags):
    dataset = item(
        SOPClassUID=kind,
        SOPInstanceUID=new_uid(patient, visit, series, name),
        StudyInstanceUID=new_uid(patient, visit),
        SeriesInstanceUID=new_uid(patient, visit, series),
        FrameOfReferenceUID=new_uid(patient, visit, "frame"),
        PositionReferenceIndicator="",
        SpecificCharacterSet="ISO_IR 100",
        PatientID=patient,
        PatientName="Tëst^Head",
        PatientBirthDate="19500101",
        PatientSex="O",
        StudyDate="20240309",
        StudyTime="235000",
        StudyID="1",
        AccessionNumber="A1",
        ReferringPhysicianName="",
        Modality="CT",
        Manufacturer="",
        SeriesNumber=series,
    )
    dataset.update(tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def with_pixels(dataset, stored):
    dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
    return dataset


def classic(hu, /, *, volume=0, positions_mm=None, intercept=-1100, **tags):
    """One file a slice. A tag's value may be a function of the slice's index."""
    slices = []
    for z, plane in enumerate(hu):
        position = (
            np.add(ORIGIN_MM, (0, 0, z * GAP_MM)) if positions_mm is None else positions_mm[z]
        )
        own = {
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "InstanceNumber": volume * len(hu) + z + 1,
            "ImagePositionPatient": [round(float(mm), 4) for mm in position],
            "ImageOrientationPatient": list(AXIAL),
            "PixelSpacing": list(SPACING_YX_MM),
            "SliceThickness": GAP_MM,
            "RescaleSlope": 1,
            "RescaleIntercept": intercept,
        } | {name: value(z) if callable(value) else value for name, value in tags.items()}
        stored = (plane - own["RescaleIntercept"]) / own["RescaleSlope"]
        stored = stored.astype(np.int16 if stored.min() < 0 else np.uint16)
        slices.append(with_pixels(instance(uid.CTImageStorage, name=(volume, z), **own), stored))
    return slices


def enhanced(volumes, times_s, **tags):
    """One file of one or more time points, with its slices from the top down."""
    dataset = instance(
        uid.EnhancedCTImageStorage,
        name=times_s,
        ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        **tags,
    )
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=list(AXIAL))],
        PixelMeasuresSequence=[item(PixelSpacing=list(SPACING_YX_MM), SliceThickness=GAP_MM)],
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1100)],
    )
    dataset.SharedFunctionalGroupsSequence = [shared]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[
                item(ImagePositionPatient=[*ORIGIN_MM[:2], ORIGIN_MM[2] + z * GAP_MM])
            ],
            FrameContentSequence=[
                item(
                    FrameAcquisitionDateTime=clock(time_s, "%Y%m%d%H%M%S.%f"),
                    TemporalPositionIndex=1,
                )
            ],
        )
        for hu, time_s in zip(volumes, times_s, strict=True)
        for z in reversed(range(len(hu)))
    ]
    stored = np.concatenate([hu[::-1] for hu in volumes]) + 1100
    return with_pixels(dataset, stored.astype(np.uint16))


def placed(volume, /, **tags):
    """`classic` for a volume on an axial grid of its own."""
    volume = volume.canonical()
    gap_mm, *spacing_mm = volume.grid.spacing_zyx_mm.round(6)
    return classic(
        volume.voxels,
        positions_mm=volume.grid.points_mm(np.outer(range(len(volume.voxels)), (1, 0, 0))),
        intercept=0,
        PixelSpacing=spacing_mm,
        SliceThickness=gap_mm,
        **tags,
    )


def write(folder, datasets):
    """Under names with no extension, whose order means nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"IM{dataset.SOPInstanceUID[-8:]}" for dataset in datasets]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths
