"""Small files in the vendors' formats. Stacks are (tile, channel, z, y, x)."""

import shutil
import struct
from pathlib import Path

import h5py
import numpy as np

VOXEL_UM = (5.0, 2.0, 2.0)
CZI_FILES = Path(__file__).with_name("czi")


def copy_czi(path, stacks, starts):
    """Only the stacks that czi/write.py wrote are to be had."""
    shutil.copyfile(CZI_FILES / f"{len(stacks)}-tiles.czi", path)


def write_imaris(path, stacks, starts):
    def state(group, **values):
        for name, value in values.items():
            group.attrs[name] = np.frombuffer(str(value).encode(), "S1")

    with h5py.File(path, "w") as file:
        for channel, voxels in enumerate(stacks[0]):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint 0/Channel {channel}")
            padded = np.pad(voxels, [(0, -n % 8) for n in voxels.shape])
            group.create_dataset("Data", data=padded, chunks=(4, 8, 8), compression="gzip")
            state(group, **{f"ImageSize{a}": n for a, n in zip("ZYX", voxels.shape, strict=True)})
        info = file.create_group("DataSetInfo/Image")
        for axis, extent in enumerate(np.multiply(voxels.shape, VOXEL_UM)[::-1]):
            state(info, Unit="µm", **{f"ExtMin{axis}": -7.5, f"ExtMax{axis}": extent - 7.5})


def write_bigdataviewer(path, stacks, starts):
    setups, registrations = "", ""
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        for setup, (tile, channel) in enumerate(np.ndindex(stacks.shape[:2])):
            file[f"t00000/s{setup:02d}/0/cells"] = stacks[tile, channel].view(np.int16)
            file[f"s{setup:02d}/resolutions"] = [[1.0, 1.0, 1.0]]
            z, y, x = starts[tile]
            setups += f"""<ViewSetup><id>{setup}</id>
                <voxelSize><unit>µm</unit><size>2 2 5</size></voxelSize>
                <attributes><channel>{channel}</channel><tile>{tile}</tile></attributes>
                </ViewSetup>"""
            registrations += f"""<ViewRegistration timepoint="0" setup="{setup}">
                <ViewTransform><affine>1 0 0 {x} 0 1 0 {y} 0 0 1 {2.5 * z}</affine></ViewTransform>
                <ViewTransform><affine>1 0 0 0 0 1 0 0 0 0 2.5 0</affine></ViewTransform>
                </ViewRegistration>"""
    path.write_text(
        f"""<SpimData><BasePath type="relative">.</BasePath><SequenceDescription>
        <ImageLoader format="bdv.hdf5"><hdf5 type="relative">{path.stem}.h5</hdf5></ImageLoader>
        <ViewSetups>{setups}</ViewSetups></SequenceDescription>
        <ViewRegistrations>{registrations}</ViewRegistrations></SpimData>""",
        encoding="utf-8",
    )


def write_nd2(path, stacks, starts, frames_taken=None):
    _, channels, planes, height, width = stacks.shape
    frames = stacks.transpose(0, 2, 3, 4, 1).reshape(-1, height, width, channels)[:frames_taken]
    z_loop = {"eType": 4, "uLoopPars": {"uiCount": planes, "dZStep": VOXEL_UM[0]}}
    places = np.multiply(starts, VOXEL_UM).tolist()
    points = {f"p{n}": {"dPosX": x, "dPosY": y, "dPosZ": z} for n, (z, y, x) in enumerate(places)}
    sizes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": 2 * width * channels}
    sizes |= {"uiComp": channels, "uiBpcInMemory": 16, "uiBpcSignificant": 16}
    line = {"pPoint": {"p0": {"dWavelength": 488.0}}}
    probe = {"m_ExcitationSpectrum": line, "m_EmissionSpectrum": line}
    stains = {f"a{n}": {"pFluorescentProbe": probe} for n in range(channels)}
    stated = {
        "ImageAttributesLV!": sizes | {"uiSequenceCount": len(frames)},
        "ImageMetadataSeqLV|0!": {
            "bCalibrated": 1,
            "dCalibration": VOXEL_UM[2],
            "sPicturePlanes": {"uiCount": channels, "sPlaneNew": stains},
        },
        "ImageMetadataLV!": {
            "eType": 2,
            "uLoopPars": {"bUseZ": 1, "Points": points},
            "ppNextLevelEx": {"z": z_loop},
        },
    }
    chunks = {name: _variant("variant", value).encode() for name, value in stated.items()}
    chunks |= {f"ImageDataSeq|{n}!": bytes(8) + frame.tobytes() for n, frame in enumerate(frames)}
    content, index = _chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, data in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += _chunk(name, data, 4072)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + _chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index, 32))


def _chunk(name, data, name_bytes):
    header = struct.pack("<IIQ", 0x0ABECEDA, name_bytes, len(data))
    return header + name.encode().ljust(name_bytes, b"\0") + data


def _variant(name, value):
    if isinstance(value, dict):
        return f"<{name}>{''.join(_variant(*item) for item in value.items())}</{name}>"
    kind = "double" if isinstance(value, float) else "lx_int32"
    return f'<{name} runtype="{kind}" value="{value}"/>'


WRITERS = {".czi": copy_czi, ".ims": write_imaris, ".xml": write_bigdataviewer, ".nd2": write_nd2}
