"""A study file in the inbox: whether its samples are done, and comparing them when they are."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from plaquemap.cluster.arrival import Bad, Waiting, named
from plaquemap.cluster.config import Config
from plaquemap.cluster.registry import Entry, Registry
from plaquemap.core.errors import InputChangedError, InputError
from plaquemap.core.places import BucketPath
from plaquemap.formats import layout
from plaquemap.formats.sample_yaml import read_sample_yaml
from plaquemap.formats.study import Listed, locate, read_study
from plaquemap.statistics.design import make_design
from plaquemap.store.inputs import ObjectPath
from plaquemap.store.ownership import mark_key
from plaquemap.study.settings import StudySettings, parse_study_settings

_ONLY_EMBEDDED = {"atlas", "template", "voxel_size", "orientation"}
_CURE = "For other studies, give `plaquemap compare` on a computer that can reach the bucket."


@dataclass(frozen=True)
class ReadyStudy:
    listed: list[Listed]
    """With the paths of the samples' results."""
    settings: StudySettings
    fingerprint: str
    """Changes with the study, its settings, and when a sample is run again."""


def judge_study(
    name: str, config: Config, entry_of: Callable[[str], Entry | None]
) -> Waiting | Bad | ReadyStudy:
    try:
        return _judge(ObjectPath.at(config.place("inbox") / name), config, entry_of)
    except InputChangedError as error:
        return Waiting(f"{error.args[0]} is being replaced")
    except InputError as error:
        return Bad(str(error).encode(errors="replace").decode())


def compare_study(entry: Entry, registry: Registry, config: Config) -> None:
    """The stats service's task."""
    # Ingest's image lacks what these need.
    from tqdm import tqdm

    from plaquemap.study.comparing import check_study, compare_specimens, findings

    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a stopped worker would leak.
    study = judge_study(entry.name, config, registry.entry)
    if not isinstance(study, ReadyStudy) or study.fingerprint != entry.fingerprint:
        raise InputChangedError("The study")
    path = ObjectPath.at(config.place("inbox") / entry.name)
    specimens = check_study(path, study.listed, study.settings)
    if not specimens[0].in_atlas:
        raise InputError(f"In the cluster, a study's samples must be run with an atlas. {_CURE}")
    out = registry.out(entry.name)
    out.write(mark_key("compare"), b"")
    result = compare_specimens(specimens, out, progress=False)
    registry.end(entry.name, entry.run, "done", "; ".join(findings(result)))


def _judge(
    file: ObjectPath, config: Config, entry_of: Callable[[str], Entry | None]
) -> Waiting | ReadyStudy:
    settings = _settings(file)
    listed = read_study(file, settings.columns)
    make_design([each.row for each in listed], settings.options)
    names = [_sample_name(file, each, config) for each in listed]
    outs = [config.place("results") / name for name in names]
    digest, lacking = hashlib.sha256(f"{file.version()}{settings!r}".encode()), []
    for name, out in zip(names, outs, strict=True):
        entry, record = entry_of(name), ObjectPath.at(out / layout.RUN_RECORD)
        if entry and entry.state != "done":
            lacking.append(f"{name}: {entry.state}")
        elif not record.is_file():
            lacking.append(f"{name}: not in the inbox")
        else:
            digest.update(str(record.version()).encode())
    if lacking:
        done = len(names) - len(lacking)
        return Waiting(f"{done} of {len(names)} samples are done ({lacking[0]:.200})")
    moved = [replace(each, path=str(out)) for each, out in zip(listed, outs, strict=True)]
    return ReadyStudy(moved, settings, digest.hexdigest()[:32])


def _settings(study: ObjectPath) -> StudySettings:
    files = named(study.parent, f"{study.name.rpartition('.')[0].lower()}.yaml")
    if len(files) > 1:
        raise InputError(f"{study} has both {files[0].name} and {files[1].name}. Keep one.")
    stated = read_sample_yaml(files[0]) if files else {}
    for key in _ONLY_EMBEDDED & stated.keys():
        raise InputError(f"{files[0]}: the samples' runs settle `{key}`. Remove that line.")
    return parse_study_settings(stated)


def _sample_name(study: ObjectPath, listed: Listed, config: Config) -> str:
    """A dropped study is only data, so it can name nothing but the cluster's own samples."""
    place = locate(study, listed.path)
    if isinstance(place, BucketPath) and not (listed.anatomy or listed.coverage):
        for root in config.place("inbox"), config.place("results"):
            if place.is_relative_to(root) and place != root:
                return place.key_from(root)
    raise InputError(
        f"{listed.where}: in the cluster, `path` is a sample in the inbox, from the study's "
        f"folder, and there is no `anatomy` or `coverage`. {_CURE}"
    )
