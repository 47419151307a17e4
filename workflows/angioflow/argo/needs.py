"""What each step needs from a cluster. docs/kubernetes.md gives the measured peaks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    image: str
    memory_request: str
    memory_limit: str
    cpu_request: str = "1"
    gpu: bool = False
    key: bool = False
    """Only the steps that make ids are given the id key."""


NEEDS = {
    "plan": Needs("tools", "256Mi", "2Gi", "250m", key=True),
    "ingest": Needs("tools", "1Gi", "3Gi", key=True),
    "registration": Needs("registration", "1536Mi", "6Gi"),
    "separation": Needs("separation", "3Gi", "8Gi"),
    "tracing": Needs("tracing", "1536Mi", "6Gi"),
    "quality": Needs("tools", "1Gi", "3Gi"),
    "segmenter": Needs("trainer", "6Gi", "16Gi", gpu=True),
    "decide": Needs("tools", "256Mi", "4Gi", "250m"),
    "dataset_builder": Needs("dataset-builder", "2Gi", "6Gi"),
    "preprocessing": Needs("trainer", "4Gi", "16Gi"),
    "trainer": Needs("trainer", "16Gi", "32Gi", "4", gpu=True),
    "held_out": Needs("trainer", "6Gi", "16Gi", gpu=True),
    "evaluator": Needs("evaluator", "1Gi", "6Gi"),
    "promotion": Needs("tools", "256Mi", "2Gi", "250m"),
    "lsa_crop": Needs("black-blood", "1Gi", "4Gi"),
    "lsa_channels": Needs("black-blood", "512Mi", "3Gi"),
    # A crop is small enough for a CPU, so that `lsa-segment` never waits for a GPU.
    "lsa_odds": Needs("trainer", "2Gi", "8Gi"),
    "lsa_measurement": Needs("black-blood", "1Gi", "4Gi"),
    "lsa_table": Needs("black-blood", "256Mi", "4Gi", "250m"),
    "lsa_truths": Needs("black-blood", "1Gi", "4Gi"),
    "lsa_cohort": Needs("black-blood", "1Gi", "6Gi"),
    "lsa_cases": Needs("black-blood", "512Mi", "3Gi"),
    "lsa_trainings": Needs("trainer", "8Gi", "24Gi", "4", gpu=True),
    "lsa_test_channels": Needs("black-blood", "512Mi", "3Gi"),
    "lsa_test_odds": Needs("trainer", "2Gi", "8Gi"),
    "lsa_test_results": Needs("black-blood", "1Gi", "4Gi"),
    "finish": Needs("tools", "256Mi", "1Gi", "100m"),
}
