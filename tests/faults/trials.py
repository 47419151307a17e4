"""The faults. After each, a rerun must give the results of the undisturbed run."""

import multiprocessing
import os
import shutil
import signal
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import partial
from itertools import cycle

from angioflow.local.prune import prune
from angioflow.store import layout
from angioflow.store.folder import FolderStore
from angioflow.store.locations import open_store
from angioflow.store.workspace import MARKER_KEY
from tests.faults.disks import small_disk
from tests.faults.lab import Strike
from tests.servers import MinioServer, eventually, upload_folder

PASSING = 75
HARMS = {
    "truncated": lambda data, at: data[:at],
    "flipped": lambda data, at: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :],
    "emptied": lambda data, at: b"",
    "deleted": lambda data, at: None,
}


def is_decision(command):
    """A person would look before giving it again: a second `undo` undoes more."""
    return command.startswith("review ")


def is_decided(lab, location, step):
    """Whether that command is a decision, and is stored. Its measurements may follow later."""
    return is_decision(lab.commands[step]) and not lab.differences(location, step, ["anatomy"])


@contextmanager
def places(lab, on_s3, folder=None):
    """Gives the function that names a new workspace, and the server if there is one."""
    if not on_s3:
        yield lambda: (folder or lab.folder) / lab.new_name(), None
        return
    with MinioServer(lab.folder / lab.new_name()) as server:
        yield lambda: f"s3://bucket/{lab.new_name()}", server


def strike_each_stage(lab, random, location, action, code, recover=lambda: None):
    """One pass through the scenario, in which each command is struck once in each stage."""
    struck = Counter()
    for step, command in enumerate(lab.commands):
        for stage, touches in lab.touches[step].items():
            if is_decided(lab, location, step):
                break
            pause_s = random.choice([0, random.uniform(0, 0.02)])
            strike = Strike(stage, random.randrange(touches or 1), pause_s, action)
            ended = lab.run(command, location, strike)
            assert ended.code in (0, code), (command, strike, ended)
            if ended.struck:
                recover()
            if ended.code:
                struck["review" if is_decision(command) else ended.struck] += 1
        if not is_decided(lab, location, step):
            ended = lab.run(command, location)
            assert ended.code == 0, (command, ended)
    lab.assert_undisturbed(location)
    return struck


def kills(lab, random, amount, on_s3=False):
    def kill():
        os.kill(os.getpid(), signal.SIGKILL)

    struck = Counter()
    with places(lab, on_s3) as (new_workspace, _):
        while struck.total() < amount:
            struck += strike_each_stage(
                lab, random, place := new_workspace(), kill, -signal.SIGKILL
            )
            # What the kills left is removed, and no more.
            prune(place, older_than_hours=0)
            lab.assert_undisturbed(place)
    assert len(list((lab.folder / "scratch").glob("angioflow-scratch-*"))) <= 2
    return struck


def kill_with_workers(lab):
    """The processes that prepare batches, as for a GPU, must end with the trainer."""

    def kill():
        eventually(multiprocessing.active_children)
        os.kill(os.getpid(), signal.SIGKILL)

    place = shutil.copytree(lab.finished, lab.folder / lab.new_name())
    (settings := lab.folder / "workers.yaml").write_text(
        "compute: {workers: 1}\ntraining: {context: false}"
    )
    ended = lab.run(f"train --settings {settings}", place, Strike("trainer", 0, 0.001, kill))
    assert ended.code == -signal.SIGKILL, ended


def full_disk(lab, random, amount, on_s3=False):
    """Over S3 it is the scratch space that fills."""
    struck, disk = Counter(), lab.folder / lab.new_name()
    with small_disk(disk) as (fill, empty), places(lab, on_s3, disk) as (new_workspace, _):
        lab.use_scratch(disk / "scratch")
        try:
            while struck.total() < amount:
                action = partial(fill, random.choice([0, 4096]))
                place = new_workspace()
                struck += strike_each_stage(lab, random, place, action, PASSING, empty)
                open_store(place).delete("")
        finally:
            lab.use_scratch(lab.folder / "scratch")
    return struck


def lost_server(lab, random, amount):
    struck = Counter()
    with places(lab, on_s3=True) as (new_workspace, server):

        def kill():
            os.kill(server.process.pid, signal.SIGKILL)

        while struck.total() < amount:
            place = new_workspace()
            struck += strike_each_stage(lab, random, place, kill, PASSING, server.restart)
    return struck


def kills_and_lost_server(lab, random, amount):
    """On S3. Each command but a decision is struck in one stage, by the two faults in turn."""
    struck = Counter()
    with places(lab, on_s3=True) as (new_workspace, server):
        faults = cycle(
            [
                (lambda: os.kill(server.process.pid, signal.SIGKILL), PASSING, "lost server"),
                (lambda: os.kill(os.getpid(), signal.SIGKILL), -signal.SIGKILL, "kill"),
            ]
        )
        while struck.total() < amount:
            place = new_workspace()
            for step, command in enumerate(lab.commands):
                if not is_decision(command):
                    action, code, name = next(faults)
                    stage, touches = random.choice(list(lab.touches[step].items()))
                    strike = Strike(stage, random.randrange(touches or 1), 0, action)
                    ended = lab.run(command, place, strike)
                    assert ended.code in (0, code), (command, strike, ended)
                    if ended.struck and code == PASSING:
                        server.restart()
                    struck[name] += bool(ended.code)
                ended = lab.run(command, place)
                assert ended.code == 0, (command, ended)
            lab.assert_undisturbed(place)
    return struck


def damage(lab, random, amount, on_s3=False):
    """Each kind of stored object in turn. A model's files and the marker cannot be made again."""
    done = Counter()
    with places(lab, on_s3) as (new_workspace, _):
        store = open_store(place := new_workspace())
        if on_s3:
            upload_folder(store, lab.finished)
        else:
            shutil.copytree(lab.finished, place)
        reruns = [command for command in lab.commands if not is_decision(command)]
        assert _rerun(lab, reruns, place).code == 0
        kinds = defaultdict(list)
        for key in store.walk(""):
            if not key.startswith(layout.RUNS):
                kinds[_kind(key)].append(key)
        order = cycle(random.sample(sorted(kinds), len(kinds)))
        while done.total() < amount:
            key, harm = random.choice(kinds[next(order)]), random.choice(list(HARMS))
            if (data := store.read(key)) is None:
                continue
            harmed = HARMS[harm](data, random.randrange(len(data)))
            store.delete(key) if harmed is None else store.write(key, harmed)
            ended = _rerun(lab, reruns, place)
            if ended.code:
                weights = key.startswith("models/") and layout.attempt_of(key)
                assert weights or key == MARKER_KEY, (key, harm, ended)
                assert store.locate(key if weights else "") in ended.said
                store.write(key, data)
                assert _rerun(lab, reruns, place).code == 0
            lab.assert_undisturbed(place, key, harm)
            done["refused" if ended.code else "same results"] += 1
            # A second copy, or a file that no result uses, must not wait for a second fault.
            if store.read(key) == harmed:
                store.write(key, data)
    return done


def _rerun(lab, commands, place):
    # Phantoms' files are small; take them for large ones, which a rerun does not always read.
    FolderStore.cheap_bytes, before = 0, FolderStore.cheap_bytes
    try:
        for command in commands:
            if (ended := lab.run(command, place)).code:
                break
    finally:
        FolderStore.cheap_bytes = before
    return ended


def _kind(key):
    """Its stage, and whether it is a file, the latest record or another."""
    parts = key.split("/")
    stage = parts[{layout.STUDIES: 2, layout.COHORT: 1}.get(parts[0], 0)]
    if layout.attempt_of(key) or stage == layout.EVENTS:
        return stage, "file"
    return stage, "record" if len(parts[-1]) > 24 else parts[-1]


def two_at_once(lab, random, amount, on_s3=False):
    with places(lab, on_s3) as (new_workspace, _):
        for _ in range(amount):
            place = new_workspace()
            for command in lab.commands:
                running = [lab.start(command, place) for _ in range(2 - is_decision(command))]
                ends = [wait() for wait in running]
                assert not any(ended.code for ended in ends), (command, ends)
            lab.assert_undisturbed(place)
    return Counter(pairs=amount)
