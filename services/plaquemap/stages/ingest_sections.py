"""Ingest of thick sections: survey each, match the faces that were cut apart, and join them all."""

from plaquemap.core.acquisition import Acquisition
from plaquemap.core.geometry import Box
from plaquemap.core.messages import Task
from plaquemap.formats import layout
from plaquemap.formats.assembly import open_section, write_reconstruction
from plaquemap.formats.surveys import read_survey, write_survey
from plaquemap.stitching.thick.joints import Joint, match_sections
from plaquemap.stitching.thick.reconstruction import reconstruct
from plaquemap.stitching.thick.survey import Survey, survey_section
from plaquemap.store.base import Store


def survey(task: Task, store: Store) -> None:
    acquisition, voxel_um = _acquisition(task), task.job.grid.voxel_um
    channels = [
        open_section(store, task.folder, channel, voxel_um)
        for channel in range(len(acquisition.channels))
    ]
    name = f"section {acquisition.sections[0].number} of {acquisition.path}"
    write_survey(store, task.folder, vars(survey_section(channels, name)))


def match_faces(task: Task, store: Store) -> None:
    first = task.region.start[2]
    pair = _acquisition(task).sections[first : first + 2]
    joint = match_sections(*(_survey(task, store, section.number) for section in pair))
    store.write_arrays(task.part("joints"), vars(joint))


def join(task: Task, store: Store) -> None:
    job, numbers = task.job, [section.number for section in _acquisition(task).sections]
    boxes = Box.of((1, 1, len(numbers) - 1)).split((1, 1, 1))
    joints = [Joint(**store.read_arrays(task.part("joints", box))) for box in boxes]
    surveys = [_survey(task, store, number) for number in numbers]
    brain = reconstruct(surveys, joints, numbers, job.grid.voxel_um, job.settings.thickness)
    write_reconstruction(store, task.folder, brain)


def _acquisition(task: Task) -> Acquisition:
    assert task.job.sample.acquisition
    return task.job.sample.acquisition


def _survey(task: Task, store: Store, number: int) -> Survey:
    return Survey(**read_survey(store, task.inputs[layout.section_role(number)]))
