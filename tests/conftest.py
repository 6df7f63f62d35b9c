import gc
import gzip
import hashlib
import json
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

import hypothesis
import numpy as np
import pytest

# Tests leave the user's caches alone, and share compiled code among their processes.
_CACHE = os.environ.setdefault("REPRO_TEST_CACHE", tempfile.mkdtemp(prefix="repro-tests-"))
os.environ["XDG_CACHE_HOME"] = _CACHE
os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{_CACHE}/compiled"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
# Most tests compile much and compute little. The others ask for the fixture `optimised`. XLA reads
# its flags once, so `make test-all` repeats those marked "compiler" in processes that have none.
_UNOPTIMISED, _IS_REAL = "jax_disable_most_optimizations", "REAL_COMPILER" in os.environ
if not _IS_REAL:
    os.environ[_UNOPTIMISED.upper()] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_parallel_codegen_split_count=1"
    if metadata.version("jaxlib").startswith("0.10."):  # its older code generator is quicker
        os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["PJRT_NPROC"] = "1"  # each core has a worker
os.environ["JAX_INCLUDE_FULL_TRACEBACKS_IN_LOCATIONS"] = "0"
gc.set_threshold(50_000, 20, 100)  # tracing makes many small objects, and few cycles
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # and all workers share a GPU

hypothesis.settings.register_profile(
    "quick", deadline=None, derandomize=True, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _room_for_compiled_code():
    """Each compiled program is mapped into memory, and Linux ends a process at 65,530 maps."""
    yield
    maps = Path("/proc/self/maps")
    if "jax" in sys.modules and maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        sys.modules["jax"].clear_caches()


@pytest.fixture(autouse=True)
def _optimisation_stays_off():
    """A test that left it on would make all later ones compile three times as long."""
    yield
    assert "jax" not in sys.modules or sys.modules["jax"].config.read(_UNOPTIMISED) != _IS_REAL


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64(True):
        yield


@pytest.fixture
def optimised(monkeypatch):
    """Code as users get it, for tests that compute much, or whose numbers depend on it."""
    import jax

    monkeypatch.delenv(_UNOPTIMISED.upper(), raising=False)
    jax.config.update(_UNOPTIMISED, False)
    yield
    jax.config.update(_UNOPTIMISED, not _IS_REAL)


@pytest.fixture
def python(tmp_path):
    """Runs a real Python process outside the checkout."""

    def run(*arguments, env=None, **options):
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | (env or {})
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, **options
        )

    return run


@pytest.fixture
def stax():
    from repro.kernels import neural_tangents

    return neural_tangents().stax


@pytest.fixture
def write_cifar(tmp_path):
    """Writes random images in CIFAR-10's layout, and returns the folder and the records."""

    def write(per_file):
        folder = tmp_path / "data" / "cifar-10-batches-bin"
        folder.mkdir(parents=True)
        records = np.random.default_rng(1).integers(256, size=(6, per_file, 3073), dtype=np.uint8)
        records[..., 0] = np.arange(per_file) % 10
        for name, batch in zip(
            [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"], records, strict=True
        ):
            (folder / f"{name}.bin").write_bytes(batch.tobytes())
        return folder, records

    return write


@pytest.fixture
def write_human_labels(tmp_path, monkeypatch):
    """Writes a file like CIFAR-10N's for these clean labels, and has it pass for the real one."""

    def write(clean):
        names = "worse_label", "aggre_label", "random_label1", "random_label2", "random_label3"
        every = np.arange(len(clean))
        sets = {name: (clean + (every % (3 + i) == 0)) % 10 for i, name in enumerate(names)}
        with zipfile.ZipFile(file := tmp_path / "CIFAR-10_human.pt", "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps(sets | {"clean_label": clean}))
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        monkeypatch.setattr("repro.data._cifar_n._SHA256", digest)
        return file

    return write


@pytest.fixture
def repro(monkeypatch, capsys, tmp_path):
    """`python -m repro …` in this process. Returns the exit status and all that was printed."""
    from repro import runs

    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("repro")
    level, propagate = log.level, log.propagate

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["repro", *map(str, arguments)])
        monkeypatch.setattr(log, "handlers", [])
        try:
            runs._commands()
            status = 0
        except SystemExit as exit:
            status = exit.code
        return status, "".join(capsys.readouterr())

    yield run
    log.setLevel(level)  # a command sets both, and later tests read the log
    log.propagate = propagate


@pytest.fixture
def fashion(tmp_path):
    """A folder with scikit-learn's digits, enlarged, in the files of Fashion-MNIST."""
    from sklearn.datasets import load_digits

    digits, folder = load_digits(), tmp_path / "fashion"
    folder.mkdir()
    images = np.pad(np.kron(15 * digits.images, np.ones((3, 3))), ((0, 0), (2, 2), (2, 2)))
    for part, rows in ("train", np.s_[:60]), ("t10k", np.s_[60:80]):
        for name, array in ("images-idx3", images[rows]), ("labels-idx1", digits.target[rows]):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            content = gzip.compress(header + array.astype(np.uint8).tobytes())
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(content)
    return folder


@pytest.fixture
def dinov2(tmp_path):
    """A folder with a tiny DINOv2 of random weights, as `transformers` saves one."""
    from safetensors.numpy import save_file

    shapes = {
        "embeddings.cls_token": (1, 1, 8),
        "embeddings.position_embeddings": (1, 10, 8),
        "embeddings.patch_embeddings.projection.weight": (8, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": (8,),
        "layernorm.weight": (8,),
        "layernorm.bias": (8,),
    }
    attention = "attention.query", "attention.key", "attention.value", "output.dense"
    parts = {f"attention.{name}": (8, 8) for name in attention}
    parts |= {"mlp.fc1": (32, 8), "mlp.fc2": (8, 32), "norm1": (8,), "norm2": (8,)}
    for layer in "encoder.layer.0", "encoder.layer.1":
        shapes |= {f"{layer}.{name}.weight": shape for name, shape in parts.items()}
        shapes |= {f"{layer}.{name}.bias": shape[:1] for name, shape in parts.items()}
        shapes |= {f"{layer}.layer_scale{i}.lambda1": (8,) for i in (1, 2)}
    rng, folder = np.random.RandomState(0), tmp_path / "dinov2"
    folder.mkdir()
    weights = {name: rng.normal(0, 0.5, shape).astype("float32") for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    settings = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    settings |= {"model_type": "dinov2", "patch_size": 14, "image_size": 42}
    (folder / "config.json").write_text(json.dumps(settings))
    return folder
