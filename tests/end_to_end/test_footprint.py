"""What a run takes from the computer: memory that follows the block, no network, no torch."""

import json
import subprocess
import sys

import numpy as np
import tifffile

from tests.end_to_end.outputs import run_command

WATCHED_RUN = """
import json, sys
calls = []
def watch(event, arguments):
    if event.startswith(("socket.con", "socket.getaddr", "socket.send", "os.fork", "subprocess")):
        calls.append(f"{event} {arguments}")
        raise OSError("refused by the test")
sys.addaudithook(watch)
import plaquemap
plaquemap.run(sys.argv[1], sys.argv[2], voxel_size=(4, 4, 4), workers=1)
print(json.dumps({"calls": calls, "modules": list(sys.modules)}))
"""
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit)
"""


def test_nothing_phones_home_and_torch_is_not_needed(stack, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    command = [sys.executable, "-c", WATCHED_RUN, stack, tmp_path / "out"]
    seen = json.loads(subprocess.check_output(command, env={"HOME": str(home)}))
    assert seen["calls"] == []
    assert "openvino" in seen["modules"]
    assert not [name for name in seen["modules"] if "telemetry" in name or name == "torch"]
    assert not list(home.iterdir())


def test_ten_times_the_image_takes_little_more_memory(phantom, tmp_path):
    peaks = []
    for repeats in (1, 3), (5, 6):
        image = np.tile(phantom.image[:64, :160, :320], (1, *np.multiply(repeats, (2, 1))))
        tifffile.imwrite(tmp_path / "image.tif", image)
        command = run_command(tmp_path / "image.tif", tmp_path / str(image.size), "--workers", "1")
        command += ["--block-size", "64", "320", "320"]
        peaks.append(int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *command])))
    assert peaks[1] - peaks[0] < image.nbytes / 2
    assert peaks[1] < 1.5e9
