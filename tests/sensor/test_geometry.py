import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rawlift.sensor.bayer import PATTERNS, channels, upright_pattern
from rawlift.sensor.geometry import Rect, stored_rect, upright, upright_rect


@pytest.mark.parametrize("orientation", range(1, 9))
@given(st.builds(Rect, st.integers(0, 3), st.integers(0, 2), st.integers(1, 4), st.integers(1, 3)))
def test_a_rectangle_turns_with_its_pixels(orientation, rect):
    pixels = np.arange(40).reshape(5, 8)
    shown = upright_rect(rect, pixels.shape, orientation)
    assert np.array_equal(upright(pixels, orientation)[shown.slices], upright(pixels[rect.slices], orientation))
    assert stored_rect(shown, pixels.shape, orientation) == rect


@pytest.mark.parametrize("orientation", range(1, 9))
@given(st.sampled_from(PATTERNS), st.tuples(st.integers(2, 5), st.integers(2, 5)))
def test_a_pattern_turns_with_its_pixels(orientation, pattern, shape):
    turned = upright(channels(pattern, shape), orientation)
    assert np.array_equal(turned, channels(upright_pattern(pattern, shape, orientation), turned.shape))
