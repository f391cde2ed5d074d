"""Writes ISMRMRD files with the format's own library."""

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


def line(samples, y, *flags, center=None, **counters):
    acquisition = ismrmrd.Acquisition.from_array(samples.astype(np.complex64))
    acquisition.center_sample = samples.shape[1] // 2 if center is None else center
    for counter, value in {"kspace_encode_step_1": y, **counters}.items():
        setattr(acquisition.idx, counter, value)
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
