import functools
import gzip
import http.server
import shutil
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pooch
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from repro import data
from repro.data import _cifar, _fashion
from repro.errors import DataError


@pytest.fixture
def cifar(write_cifar, monkeypatch, tmp_path):
    """A small stand-in for the archive, served on loopback in place of the official one."""
    folder, records = write_cifar(10)
    (tmp_path / "served").mkdir()
    archive = Path(shutil.make_archive(tmp_path / "served/cifar", "gztar", folder.parent))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_cifar, "_URL", f"http://127.0.0.1:{server.server_port}/{archive.name}")
        monkeypatch.setattr(_cifar, "_MD5", pooch.file_hash(str(archive), "md5"))
        sums = {file.name: pooch.file_hash(str(file), "sha1") for file in sorted(folder.iterdir())}
        monkeypatch.setattr(_cifar, "_FILES", sums)
        monkeypatch.setattr(_cifar, "_RECORDS_PER_FILE", 10)
        monkeypatch.setattr(_cifar, "_cache", lambda: tmp_path / "cache")
        monkeypatch.setattr("pooch.core.time", types.SimpleNamespace(sleep=lambda _: None))
        yield folder, archive, records
        server.shutdown()


def test_archive_and_folders_give_the_same_images(cifar):
    folder, archive, records = cifar
    for path in (folder, folder.parent, archive):
        loaded = data.load_cifar10(path)
        assert loaded.official
        assert loaded.train_images.shape == (50, 32, 32, 3)
        # A record is a label, then the red, green and blue planes, row by row.
        assert loaded.train_images[13, 2, 5, 1] == records[1, 3, 1 + 1024 + 2 * 32 + 5]
        assert_array_equal(loaded.test_labels, records[5, :, 0])


def test_one_changed_pixel_makes_a_copy_unofficial(cifar):
    folder, _, records = cifar
    records[4, 7, 99] ^= 1
    (folder / "data_batch_5.bin").write_bytes(records[4].tobytes())
    assert not data.load_cifar10(folder).official


def test_the_download_is_checked_and_cached(cifar):
    first = data.load_cifar10()
    cifar[1].unlink()
    assert first.official
    assert data.load_cifar10().fingerprint == first.fingerprint


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_download_resumes_and_workers_share_it(cifar, monkeypatch, takes_ranges):
    content, starts = cifar[1].read_bytes(), []

    def answer(self):
        starts.append(int(self.headers["Range"][6:-1]) * takes_ranges)
        self.send_response(206 if takes_ranges else 200)
        self.send_header("Content-Length", len(content) - starts[-1])
        self.end_headers()
        self.wfile.write(content[starts[-1] :][: 20_480 if len(starts) < 6 else None])

    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_GET", answer)
    with pytest.raises(DataError, match="could not be downloaded"):
        data.load_cifar10()
    with ThreadPoolExecutor() as pool:
        assert all(each.official for each in pool.map(lambda _: data.load_cifar10(), range(3)))
    assert starts == [20_480 * k * takes_ranges for k in range(6)]


@pytest.mark.parametrize(
    ("fault", "said"), [("truncated", "wrong checksum"), ("absent", "could not be downloaded")]
)
def test_a_bad_download_says_what_to_fetch_and_leaves_nothing(cifar, tmp_path, fault, said):
    archive = cifar[1]
    archive.write_bytes(archive.read_bytes()[:5_000])
    if fault == "absent":
        archive.unlink()
    with pytest.raises(DataError, match=f"{said}.*Fetch http.*put it in .*cache.*--data"):
        data.load_cifar10()
    assert not list((tmp_path / "cache").iterdir())


def test_damaged_local_data_is_named(cifar):
    folder, archive, records = cifar
    archive.write_bytes(archive.read_bytes()[:50_000])
    with pytest.raises(DataError, match="truncated"):
        data.load_cifar10(archive)
    with pytest.raises(DataError, match="does not exist"):
        data.load_cifar10(folder / "elsewhere")
    for content, said in ((records[2, :9], "bytes, not"), (records[2, :, ::-1], "ten classes")):
        (folder / "data_batch_3.bin").write_bytes(content.tobytes())
        with pytest.raises(DataError, match=said):
            data.load_cifar10(folder)
    (folder / "data_batch_3.bin").unlink()
    with pytest.raises(DataError, match=r"no data_batch_3\.bin"):
        data.load_cifar10(folder)


def test_fashion_mnist_is_read_packed_or_not_and_its_damage_is_named(fashion):
    packed = data.load_fashion_mnist(fashion)
    assert (packed.train_images.shape, packed.official) == ((60, 28, 28, 1), False)
    assert packed.train_images[7, 2 + 3 * 4, 2 + 3 * 5, 0] == 15 * load_digits().images[7, 4, 5]
    assert_array_equal(packed.test_labels, load_digits().target[60:80])
    file = fashion / "t10k-images-idx3-ubyte.gz"
    content = gzip.decompress(file.read_bytes())
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(DataError, match="truncated"):
        data.load_fashion_mnist(fashion)
    file.unlink()
    for damaged in (content[:-1], content[:5], b"text"):
        file.with_suffix("").write_bytes(damaged)
        with pytest.raises(DataError, match="not an IDX file"):
            data.load_fashion_mnist(fashion)
    file.with_suffix("").write_bytes(content)
    assert data.load_fashion_mnist(fashion).fingerprint == packed.fingerprint


def test_fashion_mnist_is_downloaded_and_checked(cifar, fashion, tmp_path, monkeypatch):
    shutil.copytree(fashion, tmp_path / "served", dirs_exist_ok=True)
    sums = {name: pooch.file_hash(str(fashion / f"{name}.gz"), "md5") for name in _fashion._MD5}
    monkeypatch.setattr(_fashion, "_URL", _cifar._URL.rpartition("/")[0])
    monkeypatch.setattr(_fashion, "_cache", _cifar._cache)
    with pytest.raises(DataError, match="wrong checksum"):
        data.load_fashion_mnist()
    monkeypatch.setattr(_fashion, "_MD5", sums)
    assert data.load_fashion_mnist().fingerprint == data.load_fashion_mnist(fashion).fingerprint


def test_synthetic_tasks(rng):
    x, labels = data.cube_octants(rng, 20_000)
    assert_array_equal(labels, (x > 0.5) @ [1, 2, 4])
    assert_allclose(
        (data.corrupt_labels(rng, labels, 0.6, 8) != labels).mean(), 0.6 * 7 / 8, atol=0.015
    )
    for points in (data.sphere(rng, 9, 4), data.haas_points()[0]):
        assert_allclose(np.linalg.norm(points, axis=1), 1, rtol=1e-6)
