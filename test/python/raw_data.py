"""Writes ISMRMRD and Siemens files with each format's own library."""

import contextlib
import io
import re
import struct
from pathlib import Path

import h5py
import ismrmrd
import numpy as np

SPACE = """<matrixSize><x>{}</x><y>{}</y><z>1</z></matrixSize>
<fieldOfView_mm><x>{}</x><y>{}</y><z>5</z></fieldOfView_mm>"""
HEADER = """<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
<experimentalConditions><H1resonanceFrequency_Hz>1</H1resonanceFrequency_Hz></experimentalConditions>
<encoding><encodedSpace>{}</encodedSpace><reconSpace>{}</reconSpace>
<encodingLimits><kspace_encoding_step_1><minimum>0</minimum><maximum>{}</maximum>
<center>{}</center></kspace_encoding_step_1></encodingLimits><trajectory>{}</trajectory>
<parallelImaging><accelerationFactor><kspace_encoding_step_1>2</kspace_encoding_step_1>
<kspace_encoding_step_2>1</kspace_encoding_step_2></accelerationFactor>
<calibrationMode>{}</calibrationMode></parallelImaging></encoding></ismrmrdHeader>"""


def centred(image, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(image, axes), None, axes, "ortho"), axes)


def oversampled(images):
    """The k-space of (coils, y, x) images, with twice the field of view along x."""
    width = images.shape[-1]
    return centred(np.pad(images, ((0, 0), (0, 0), (width - width // 2, width // 2))))


def _assign(target, field, value):
    if np.ndim(value):
        getattr(target, field)[: len(value)] = list(value)
    else:
        setattr(target, field, value)


def line(samples, y, *flags, center=None, head=(), **counters):
    acquisition = ismrmrd.Acquisition.from_array(samples.astype(np.complex64))
    acquisition.center_sample = samples.shape[1] // 2 if center is None else center
    for counter, value in {"kspace_encode_step_1": y, **counters}.items():
        _assign(acquisition.idx, counter, value)
    for field, value in dict(head).items():
        _assign(acquisition, field, value)
    for flag in flags:
        acquisition.set_flag(flag)
    return acquisition


def write(path, shape, lines, *, center=None, trajectory="cartesian", mode="embedded"):
    """The image has `shape` (y, x), and voxels of 2 mm along x and 3 mm along y."""
    y, x = shape
    spaces = (SPACE.format(n, y, 2 * n, 3 * y) for n in (2 * x, x))
    center = y // 2 if center is None else center
    with ismrmrd.File(str(path), "w") as file:
        header = HEADER.format(*spaces, y - 1, center, trajectory, mode)
        file["dataset"].header = ismrmrd.xsd.CreateFromDocument(header)
        file["dataset"].acquisitions = lines
    return path


def edit_header(path, *edits):
    """Replaces text in an ISMRMRD header, with no check against the schema."""
    with h5py.File(path, "r+") as root:
        text = re.sub(r">\s+<", "><", root["dataset/xml"][0].decode())
        for old, new in edits:
            text, count = re.subn(old, new, text)
            assert count, old
        root["dataset/xml"][0] = text.encode()
    return path


def readout(samples, y, *flags, modern=True, position=(0, 0, 0), head=(), **counters):
    """A Siemens readout of a transverse slice, with the phase encode from front to back."""
    from twixtools.mdb import Mdb_local

    block = Mdb_local(np.asarray(samples, np.complex64), modern)
    block.mdh.CenterCol = samples.shape[1] // 2
    block.mdh.SliceData.Quaternion[:] = (0.5**0.5, 0, 0, 0.5**0.5)
    centre = block.mdh.SliceData.SlicePos
    centre.Sag, centre.Cor, centre.Tra = position
    for counter, value in {"Lin": y, **counters}.items():
        setattr(block.mdh.Counter, counter, value)
    for field, value in dict(head).items():
        setattr(block.mdh, field, value)
    block.set_flags(list(flags))
    return block


def write_siemens(path, shape, *measurements, protocol=()):
    """Each measurement is a list of readouts. Voxels are as `write` has them."""
    import twixtools

    *z, y, x = shape
    entries = {
        "sKSpace.lBaseResolution": x,
        "sKSpace.lPhaseEncodingLines": y,
        "sKSpace.lPartitions": z[0] if z else 64,
        "sKSpace.ucTrajectory": "0x1",
        "sRXSPEC.alDwellTime[0]": 20000,
        "sSliceArray.asSlice[0].dReadoutFOV": 2.0 * x,
        "sSliceArray.asSlice[0].dPhaseFOV": 3.0 * y,
        "sSliceArray.asSlice[0].dThickness": 5.0 * (z[0] if z else 1),
        **dict(protocol),
    }
    text = "".join(f"{key} = {value}\n" for key, value in entries.items())
    text = f"### ASCCONV BEGIN ###\n{text}\n### ASCCONV END ###".encode().ljust(10240)
    body = b"MeasYaps\0" + struct.pack("<I", len(text)) + text
    header = np.frombuffer(struct.pack("<II", 8 + len(body), 1) + body, "S1")
    modern = measurements[-1][0].version_is_ve
    if not modern:  # twixtools writes only the later format.
        blocks = [*measurements[0], readout(np.zeros((1, 16)), 0, "ACQEND", modern=False)]
        rows = [bytes(block.mdh) + row.tobytes() for block in blocks for row in block.data]
        Path(path).write_bytes(header.tobytes() + b"".join(rows))
        return path
    with contextlib.redirect_stdout(io.StringIO()):
        twixtools.write_twix([{"hdr_str": header, "mdb": lines} for lines in measurements], path)
    return path
