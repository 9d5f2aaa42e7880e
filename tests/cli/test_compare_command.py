import base64
import html
import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from rawfiles import block_means, counts_of, mosaic_of, noisy, patches, write_dng

NAME = "<img src=x onerror=document.title=1>&amp;$width.dng"
PROBE = """<script>onload = () => {
  const shown = () => [...document.images].map(image => image.getBoundingClientRect().width), fitted = shown();
  document.querySelector('[data-zoom="1"]').click();
  slider.value = 25;
  slider.dispatchEvent(new Event("input"));
  document.body.textContent = JSON.stringify({
    title: document.title, heading: document.querySelector("h1").textContent, fitted, full: shown(),
    decoded: [...document.images].map(image => image.naturalWidth), facts: document.querySelector("dl").textContent,
    clip: getComputedStyle(document.querySelector("#ours")).clipPath,
  });
}</script>"""


@pytest.fixture
def page(run, tmp_path):
    counts = counts_of(noisy(mosaic_of(patches(64), "BGGR"), 2e-3))
    write_dng(tmp_path / NAME, counts, "BGGR", Orientation=6, Model="Test </dd><script>")
    assert run("compare", NAME, "-o", "page.html").status == 0
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_sides_differ_in_noise_alone(page):
    sources = re.findall(r'<img [^>]*src="data:image/jpeg;base64,([^"]*)"', page)
    before, after = (np.asarray(Image.open(io.BytesIO(base64.b64decode(source))), float) for source in sources)
    assert before.shape == after.shape == (192, 128, 3) and "http" not in page.replace("http-equiv", "")
    assert np.median(np.abs(block_means(after, 6, 4) - block_means(before, 6, 4))) < 2
    assert after[8:56, 8:56].std((0, 1)).max() < before[8:56, 8:56].std((0, 1)).max() / 3


def test_in_chromium(page, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    (tmp_path / "probe.html").write_text(page + PROBE, encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=100).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["heading"] == NAME and seen["title"].startswith(NAME)
    assert seen["decoded"] == seen["full"] == [128, 128] != seen["fitted"]
    assert "25%" in seen["clip"] and "Test </dd><script>" in seen["facts"] and "shot 0.00" in seen["facts"]
