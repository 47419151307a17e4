"""What runs inside a pod: one step of a pipeline, given only a run and a batch number."""
