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
    "finish": Needs("tools", "256Mi", "1Gi", "100m"),
}
