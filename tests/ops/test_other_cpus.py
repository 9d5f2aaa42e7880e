import os
import platform
import subprocess
import sys

import pytest


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 code runs on x86 only")
def test_kernels_for_avx2_match_the_definition(request):
    """Numba picks its target when it is imported, so this takes a new process."""
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    command = [sys.executable, "-m", "pytest", "-n0", "tests/models", "-k", "(fused and v4) or given_gates"]
    result = subprocess.run(
        command, cwd=request.config.rootpath, env=os.environ | target, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
