import imagecodecs
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rawlift.files.lossless_jpeg import encode

SAMPLES = st.sampled_from([0, 1, 32767, 32768, 65535]) | st.integers(0, 65535)


@given(arrays(np.uint16, st.tuples(st.just(3), st.integers(1, 9), st.integers(1, 9)), elements=SAMPLES))
def test_libjpeg_reads_it_back(pixels):
    decoded = imagecodecs.jpeg8_decode(encode(pixels), colorspace="RGB", outcolorspace="RGB")
    assert np.array_equal(decoded.reshape(*pixels.shape[1:], 3), pixels.transpose(1, 2, 0))


def test_it_compresses_as_well_as_libjpeg():
    pixels = (20000 + np.random.default_rng(0).normal(0, 60, (256, 256, 3)).cumsum(1)).astype(np.uint16)
    theirs = imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, bitspersample=16)
    assert len(encode(pixels.transpose(2, 0, 1))) < 1.02 * len(theirs)
