"""The command line is a thin, quick skin over the Python functions."""

import inspect
import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from typing import get_args

import pytest

import plaquemap
from plaquemap.cli.arguments import build_parser
from plaquemap.cli.main import main
from plaquemap.core.settings import Settings, parse_settings

COMMAND = [sys.executable, "-m", "plaquemap"]
SETTINGS = (
    "--landmarks p.csv --annotation a.tif --exclude-mask m.tif "
    "--voxel-size 5 2 2 --orientation PSL --atlas a --reference r --hemisphere left --model m "
    "--workers 2 --block-size 64 128 128 --channel 1 --marker tau --reference-channel 0 "
    "--reference-voxel-size 10 10 10 --exclude-regions cc VS --full-resolution "
    "--precision fp32 --tissue all --planes 9 --reference-planes 4 --overlap 0.1 --destripe x "
    "--thick-sections 3 --sheet-angle 45 "
    "--spacing 60 --thickness 20 --lost 3 4 --anchoring a --normalise none --reference-batch b"
)


def parse(line):
    return vars(build_parser().parse_args(line.split()))


@pytest.mark.parametrize("command", ["run", "check"])
def test_flags_and_yaml_keys_are_one_model(command):
    flags = parse(f"{command} in --out out {SETTINGS}")
    given = {key: flags[key] for key in set(flags) - {"function", "input", "out", "progress"}}
    assert set(given) == set(Settings.model_fields) - {
        "image",
        "markers",
        "slides",
        "pixel_size",
        "models",
        "blockface",
        "mri",
        "pet",
        "check_masks",
    }
    settings = parse_settings(given | {"image": "in"})
    assert (settings.voxel_size, settings.orientation) == ((5, 2, 2), "psl")


def test_a_flag_that_is_left_out_does_not_override_the_yaml():
    assert set(parse("check sample.yaml")) == {"function", "input"}


@pytest.mark.parametrize(
    "line",
    [
        "demo out --workers 1",
        f"run in --out out {SETTINGS}",
        f"check in --out out --preview p.png {SETTINGS}",
        "submit in --name a --inbox s3://inbox --replace --planes 9 --voxel-size 5 2 2",
        "register in --out out --atlas a --voxel-size 5 2 2 --orientation asr --hemisphere left",
        "register in --out out --to t --channel 1 --to-voxel-size 5 2 2 --to-orientation asr",
        "pick in --out o --count 3 --size 9 9 9 --editor fiji --seed 1 --marker a --model m",
        "evaluate found true --json --marker a --voxel-size 5 2 2",
        "evaluate model data --probabilities --curves c.png --voxel-size 1 1",
        "train data --out o --method ihcnet --start-from m --voxel-size 1 1",
        "explain in --out o --at 5 9 --pixels p.png --model m --voxel-size 1 1",
        "compare s.csv --out o --control wt --covariates sex age --voxel-size 2 2 --template none",
        "status",
        "status study/mouse",
        "retry study/mouse",
        "cancel study/mouse",
        "transform reg in --out out --labels --inverse",
        "transform reg in --out out --voxel-size 5 2 2 --orientation asr --channel 1",
        "atlas import --template t --labels l --names n --out out",
        "atlas import --template t --labels l --names n --out o --voxel-size 1 1 1",
    ],
)
def test_each_command_fits_its_python_function(line):
    flags = parse(line)
    signature = inspect.signature(getattr(plaquemap, flags.pop("function")), eval_str=True)
    signature.bind(**flags)
    returned = signature.return_annotation
    assert all(callable(kind.summary) for kind in get_args(returned) or [returned])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("atlas", "COMMAND"),
        ("run in", "--out"),
        ("run in --out out --voxel-size 2", "expected 3"),
        ("register in --out out", "--atlas --to"),
    ],
)
def test_a_wrong_command_exits_with_2_and_one_line(capsys, line, message):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(line.split())
    (printed,) = capsys.readouterr().err.splitlines()
    assert message in printed


def test_damaged_input_exits_with_2_and_one_line(tmp_path):
    (tmp_path / "brain.tif").write_bytes(b"II*\0\xff\xff\0\0")
    done = subprocess.run([*COMMAND, "check", "brain.tif"], cwd=tmp_path, capture_output=True)
    (printed,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"brain.tif is truncated or damaged" in printed


def test_help_loads_no_heavy_library_and_works_on_an_ascii_terminal():
    command = [sys.executable, "-X", "importtime", "-m", "plaquemap", "run", "--help"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=ascii_only)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--voxel-size [Z] Y X" in done.stdout
    assert "argparse" in imported
    assert not imported & {"numpy", "pydantic", "plaquemap.api"}


def test_version(capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["--version"])
    assert capsys.readouterr().out == f"plaquemap {version('plaquemap')}\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_ctrl_c_ends_without_a_traceback(tmp_path):
    os.mkfifo(tmp_path / "sample.yaml")
    process = subprocess.Popen(
        [*COMMAND, "check", tmp_path / "sample.yaml"],
        stderr=subprocess.PIPE,
        # A shell makes its background jobs, such as a CI run, ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    writer = None
    while writer is None:
        assert process.poll() is None, process.communicate()[1]
        try:
            writer = os.open(tmp_path / "sample.yaml", os.O_WRONLY | os.O_NONBLOCK)
        except OSError:  # The command is not reading it yet.
            time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    os.close(writer)
    assert process.communicate()[1].strip() == b"plaquemap: stopped."
    assert process.returncode == 130
