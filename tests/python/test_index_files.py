"""`Index.save` and `Index.load`."""

import json
import pickle
import resource
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import lanefold as lf

pytestmark = pytest.mark.cpu_only


@pytest.fixture
def path(tmp_path):
    index = lf.Index(np.float32([[0, 0], [3, 4], [6, 8]]), metric=lf.metrics.minkowski(1, [1, 2]))
    index.remove(1)
    index.save(tmp_path / "index.safetensors")
    return tmp_path / "index.safetensors"


def assert_is_whole(index):
    assert [x.tolist() for x in index.knn([[0, 1]], 2)] == [[[2, 20]], [[0, 2]]]
    assert index.add([[1, 1]]).tolist() == [3]


def test_what_a_release_stored():
    assert_is_whole(lf.Index.load(Path(__file__).with_name("index_file_1.safetensors")))
    assert_is_whole(pickle.loads(Path(__file__).with_name("index_format_3.pickle").read_bytes()))


def test_other_tools_read_the_rows_that_are_left(path):
    found = {name: x.tolist() for name, x in load_file(path).items()}
    assert found == {"ids": [0, 2], "points": [[0, 0], [6, 8]]}
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (2, 70, 3)])
@pytest.mark.parametrize("dtype", ["float64", "int8", "bool", "torch.bfloat16"])
def test_points_keep_their_dtype_shape_and_library(rng, tmp_path, dtype, shape):
    points = rng.random(shape) * 9 - 4
    if dtype.startswith("torch"):
        points = pytest.importorskip("torch").tensor(points).bfloat16()
    index = lf.Index(points if dtype.startswith("torch") else points.astype(dtype))
    index.save(str(tmp_path / "index"))
    loaded = lf.Index.load(str(tmp_path / "index"))
    assert repr(loaded) == repr(index)
    for got, wanted in zip(loaded.radius(points, 3), index.radius(points, 3), strict=True):
        assert got.tolist() == wanted.tolist()


def test_labels_and_formulas_are_kept(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"a": [0.0, 5], "b": [1.0, 2]})
    lf.Index(frame, metric=lambda u, v: abs(u - v).max() * 3).save(tmp_path / "index")
    index = lf.Index.load(tmp_path / "index")
    assert index.knn(frame, 2).distances.tolist() == [[0, 15]] * 2
    with pytest.raises(ValueError, match="another order"):
        index.add(frame[["b", "a"]])


def test_loading_maps_the_points_and_saving_over_them_is_safe(rng, tmp_path):
    points, path = rng.random((3000, 40), np.float32), tmp_path / "index"
    lf.Index(points).save(path)
    path.chmod(0o640)
    index = lf.Index.load(path)
    index.add(points + 1)
    index.remove(range(1000))
    assert str(path) in Path("/proc/self/maps").read_text()
    index.save(path)
    assert path.stat().st_mode & 0o777 == 0o640
    for each in index, lf.Index.load(path):
        assert each.knn(points[1000:], 1).indices[:, 0].tolist() == list(range(1000, 3000))


def test_a_link_is_followed_and_a_folder_is_refused(path):
    (link := path.with_name("link")).symlink_to(path)
    lf.Index([[1.0]]).save(link)
    assert link.is_symlink()
    assert len(lf.Index.load(path)) == 1
    with pytest.raises(OSError, match="not a regular file"):
        lf.Index([[1.0]]).save(path.parent)
    with pytest.raises(FileNotFoundError):
        lf.Index.load(path.with_name("absent"))


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_old_file(path, is_killed):
    """A limit on the size of files makes a write fail as on a full disk, or kills the process."""
    script = f"""
import resource, signal, sys, numpy as np, lanefold as lf
sys.dont_write_bytecode = True
index = lf.Index(np.ones((9000, 9)))
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if is_killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit({resource.RLIMIT_FSIZE}, (50_000, 50_000))
index.save(sys.argv[1])
"""
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    if is_killed:
        assert run.returncode == -signal.SIGXFSZ
    else:
        assert "OSError: Index: cannot save" in run.stderr
        assert list(path.parent.iterdir()) == [path]
    assert_is_whole(lf.Index.load(path))


def test_damage_at_any_byte_and_a_cut_at_any_length_are_refused(path):
    whole, damaged = path.read_bytes(), path.with_name("damaged")
    for at in range(len(whole)):
        changes = (
            whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for bit in (1, 2, 32, 128)
        )
        for data in whole[:at], *changes:
            damaged.write_bytes(data)
            with pytest.raises(ValueError, match=r"^Index: the file .* (is damaged|has format)"):
                lf.Index.load(damaged)


def test_a_pickle_with_a_forged_device_is_refused():
    state = lf.Index(pytest.importorskip("torch").eye(2)).__getstate__()
    state["header"] = json.dumps(json.loads(state["header"]) | {"device": "nowhere"})
    state["checksum"] = zlib.crc32(state["points"], zlib.crc32(state["header"].encode()))
    with pytest.raises(ValueError, match="is damaged: its points cannot be on the device"):
        lf.Index.__new__(lf.Index).__setstate__(state)


def test_a_newer_or_foreign_file_is_refused(path):
    with safe_open(path, "numpy") as opened:
        metadata = opened.metadata()
    assert json.loads(metadata["header"])["next_id"] == 3
    tensors = load_file(path)
    save_file(tensors, path, metadata | {"lanefold_index": "2"})
    with pytest.raises(ValueError, match="has format 2, and this lanefold reads up to 1"):
        lf.Index.load(path)
    save_file(tensors, path)
    with pytest.raises(ValueError, match="holds no Index"):
        lf.Index.load(path)


@pytest.mark.parametrize("ids", [[2, 0], [0, 0], [-1, 2], [0, 3]])
def test_bad_ids_under_a_right_checksum_are_refused(path, ids):
    index_file = pytest.importorskip("lanefold._ops.index_file")
    with safe_open(path, "numpy") as opened:
        metadata = opened.metadata()
    tensors = {"ids": np.array(ids), "points": load_file(path)["points"]}
    arrays = {name: x.ravel().view(np.uint8) for name, x in tensors.items()}
    save_file(
        tensors, path, metadata | {"checksum": index_file._checksum(metadata["header"], arrays)}
    )
    with pytest.raises(ValueError, match="its ids must rise"):
        lf.Index.load(path)


@pytest.mark.parametrize("width", [2**56, 2**62, 2**64])
def test_a_forged_sparse_width_under_a_right_checksum_is_refused(path, width):
    index_file = pytest.importorskip("lanefold._ops.index_file")
    lf.Index(pytest.importorskip("scipy.sparse").csr_array(np.eye(2))).save(path)
    with safe_open(path, "numpy") as opened:
        metadata = opened.metadata()
    header = json.dumps(json.loads(metadata["header"]) | {"shape": [2, width]})
    tensors = load_file(path)
    arrays = {name: tensors[name].view(np.uint8) for name in ("starts", "columns", "values")}
    forged = {"header": header, "checksum": index_file._checksum(header, arrays)}
    save_file(tensors, path, metadata | forged)
    with pytest.raises(ValueError, match="is damaged: its points cannot have the shape"):
        lf.Index.load(path)
