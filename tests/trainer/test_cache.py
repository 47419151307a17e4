"""The rolling cache, against MinIO."""

from collections import Counter

import numpy as np
import pytest

from angioflow.records.base import artifacts_in
from angioflow.store.workspace import Workspace
from angioflow.trainer.cache import RollingCache, by_patient, fitting, rounds_for, size_bytes
from angioflow.trainer.request import PreparedStudy
from tests.servers import minio

PATIENTS, STEPS, ROUNDS = 20, 240, 2


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Patients of unequal size: every third has two studies."""
    with minio(tmp_path_factory.mktemp("s3")):
        space, random = Workspace.open("s3://bucket/workspace"), np.random.default_rng(0)

        def keep(name):
            space.store.local_path(name).write_bytes(random.bytes(random.integers(500, 1000)))
            return space.keep(name)

        studies = [
            PreparedStudy(
                patient=f"p{n}",
                phases={f"{n}{visit}": keep(f"{n}/{visit}.npy")},
                target=keep(f"{n}/{visit}_target.npy"),
                centres=keep(f"{n}/{visit}.npz"),
            )
            for n in range(PATIENTS)
            for visit in "ab"[: 1 + (n % 3 == 0)]
        ]
        yield space, by_patient(studies, seed=1)


def at_hand(window):
    return [window.ring[(window.start.value + n) % PATIENTS] for n in range(window.size)]


@pytest.mark.parametrize("share_of_data", [0.1, 0.4, 1])
def test_scratch_is_bounded_and_every_patient_is_seen_equally(cohort, share_of_data):
    space, ring = cohort
    room_bytes = share_of_data * size_bytes(ring)
    cache, seen = RollingCache(space, ring, room_bytes, ROUNDS), Counter()
    window = cache.window
    for step in range(STEPS):
        cache.move_to((step + 0.5) / STEPS)
        seen.update(patient[0].patient for patient in at_hand(window))
        assert all(window.path(file).exists() for file in artifacts_in(at_hand(window)))
        held = [file for file in artifacts_in(ring) if window.path(file).exists()]
        assert sum(file.size_bytes for file in held) <= room_bytes
    assert seen == {f"p{n}": STEPS * window.size // PATIENTS for n in range(PATIENTS)}
    cache.close()
    assert not [path for path in window.folder.rglob("*") if path.is_file()]


def test_a_resumed_cache_holds_the_same_patients(cohort):
    space, ring = cohort
    held = []
    for shares in (np.linspace(0, 0.63, 30), [0.63]):
        cache = RollingCache(space, ring, size_bytes(ring) / 3, ROUNDS)
        for share in shares:
            cache.move_to(share)
        held.append(at_hand(cache.window))
        cache.close()
    assert held[0] == held[1] != ring[: len(held[0])]


def test_a_patient_with_two_studies_is_drawn_no_more_often(cohort):
    space, ring = cohort
    window = RollingCache(space, ring, np.inf).window
    np.random.seed(0)
    drawn = Counter(window.draw().patient for _ in range(400 * PATIENTS))
    assert 320 < min(drawn.values()) <= max(drawn.values()) < 480


def test_a_pods_limit_bounds_the_room_where_the_disk_does_not(cohort, monkeypatch):
    monkeypatch.setenv("ANGIOFLOW_SCRATCH_SIZE", "3Mi")
    assert cohort[0].store.free_scratch_bytes() == 3 << 20


def test_too_little_room_or_time_still_reaches_everyone(cohort):
    assert fitting(cohort[1], room_bytes=1) == 1
    assert rounds_for(100_000, steps=1000, seconds=np.inf) == 1
