"""Labels as DICOM SEG, on the series that they were made from."""
