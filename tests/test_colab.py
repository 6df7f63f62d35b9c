"""A notebook in a real kernel among Colab's packages: `make test-colab`.

The versions are from github.com/googlecolab/backend-info, in August and October 2026.
"""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import nbformat
import pytest
from hatchling.builders.wheel import WheelBuilder
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

pytestmark = pytest.mark.colab
ROOT = Path(__file__).parents[1]
PINS = """bokeh==3.8.2 flax==0.11.2 ipykernel==6.17.1 ipython==7.34.0 jupyter_client==7.4.9
matplotlib==3.10.0 numpy==2.1.3 pandas==2.2.3 pillow==11.3.0 pip psutil==5.9.5 scikit-learn==1.6.1
scipy==1.16.3 traitlets==5.7.1 xarray==2025.12.0"""
# Only a card would load these gigabytes, so here pip is merely told that they are installed.
NVIDIA = """cublas==13.1.0.3 cublas-cu12==12.9.2.10 cuda-cccl-cu12==12.9.27 cuda-crt==13.4.92
cuda-cupti==13.0.85 cuda-cupti-cu12==12.9.79 cuda-nvcc==13.0.88 cuda-nvcc-cu12==12.9.86
cuda-nvrtc==13.0.88 cuda-nvrtc-cu12==12.9.86 cuda-runtime==13.0.96 cuda-runtime-cu12==12.9.79
cudnn-cu12==9.27.0.42 cudnn-cu13==9.19.0.56 cufft==12.0.0.61 cufft-cu12==11.4.1.4
cusolver==12.0.4.66 cusolver-cu12==11.7.5.82 cusparse==12.6.3.3 cusparse-cu12==12.5.10.65
nccl-cu12==2.32.3 nccl-cu13==2.28.9 nvjitlink==13.0.88 nvjitlink-cu12==12.9.86
nvshmem-cu12==3.4.5 nvshmem-cu13==3.4.5 nvvm==13.0.88"""


def _like_colab(folder, jax, plugin):
    venv.create(folder, symlinks=True)
    python, wanted = folder / "bin/python", [f"{n}=={jax}" for n in ("jax", "jaxlib", plugin)]
    install = sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python
    subprocess.run([*install, *PINS.split(), *wanted], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for name, version in (each.split("==") for each in NVIDIA.split()):
        (info := packages / f"nvidia_{name.replace('-', '_')}-{version}.dist-info").mkdir()
        fields = f"Metadata-Version: 2.1\nName: nvidia-{name}\nVersion: {version}\n"
        (info / "METADATA").write_text(fields)
        (info / "RECORD").touch()
    return python


def _said(client, source):
    """The name of the cell's error, if any, and all that it printed."""
    printed = []
    reply = client.execute_interactive(source, timeout=600, output_hook=printed.append)
    return reply["content"].get("ename"), "".join(m["content"].get("text", "") for m in printed)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="Colab's Python is newer")
@pytest.mark.parametrize(
    ("jax", "plugin"), [("0.7.2", "jax-cuda12-plugin"), ("0.11.1", "jax-cuda13-plugin")]
)
def test_the_first_cell_restarts_once_and_keeps_the_gpus_plugin_usable(jax, plugin, tmp_path):
    python = _like_colab(tmp_path / "colab", jax, plugin)
    next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))
    command = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (tmp_path / "colab/kernel.json").write_text(json.dumps({"argv": command, "display_name": ""}))
    specs = KernelSpecManager(kernel_dirs=[str(tmp_path)])
    kernel = KernelManager(kernel_name="colab", kernel_spec_manager=specs)
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
    kernel.start_kernel(cwd=tmp_path, env=plain)
    notebook = nbformat.read(ROOT / "notebooks/2-spikes.ipynb", 4)
    first, *rest = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    try:
        (client := kernel.client()).wait_for_ready(120)
        assert _said(client, "import numpy, pandas, matplotlib.pyplot")[0] is None
        assert _said(client, first)[0] == "SystemExit"
        kernel.provisioner.process.wait(60)
        kernel.restart_kernel(now=True)  # as Colab and Jupyter do when a kernel has ended
        client.wait_for_ready(120)
        for source in first, *rest:
            error, printed = _said(client, source)
            assert (error, "will not be used" in printed) == (None, False), source
        same = f"assert len(set(map(importlib.metadata.version, ['jaxlib', '{plugin}']))) == 1"
        assert _said(client, same)[0] is None
    finally:
        kernel.shutdown_kernel(now=True)
