"""The examples of knn, kernel_matmul and pair_reduce run as written."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.large
@pytest.mark.parametrize("name", ["kmeans_digits", "nearest_digits"])
def test_example_matches_scikit_learn(capsys, name):
    pytest.importorskip("sklearn")
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert "match scikit-learn" in capsys.readouterr().out


@pytest.mark.cpu_only
def test_neighbour_graph(capsys, tmp_path):
    pytest.importorskip("matplotlib")
    runpy.run_path(str(ROOT / "examples" / "neighbour_graph.py"))["main"](tmp_path / "graph.png")
    assert "6,000,000 edges" in capsys.readouterr().out
    assert (tmp_path / "graph.png").stat().st_size > 50_000


@pytest.mark.cpu_only
def test_gaussian_process(tmp_path):
    for package in "matplotlib", "scipy", "tqdm":
        pytest.importorskip(package)
    main = runpy.run_path(str(ROOT / "examples" / "gaussian_process.py"))["main"]
    assert main(tmp_path / "fit.png", count=4000) < 0.13
    assert (tmp_path / "fit.png").stat().st_size > 50_000


@pytest.mark.cpu_only
def test_clusters(tmp_path):
    for package in "matplotlib", "sklearn":
        pytest.importorskip(package)
    main = runpy.run_path(str(ROOT / "examples" / "cluster_million.py"))["main"]
    means, *densities = main(tmp_path / "clusters.png", count=100_000)
    assert means < 0.8 < 0.95 < min(densities)
    assert (tmp_path / "clusters.png").stat().st_size > 50_000


@pytest.mark.cpu_only
def test_match_names():
    pytest.importorskip("sklearn")
    assert runpy.run_path(str(ROOT / "examples" / "match_names.py"))["main"]() > 0.9


@pytest.mark.cpu_only
def test_molecular_dynamics(tmp_path):
    for package in "matplotlib", "tqdm":
        pytest.importorskip(package)
    main = runpy.run_path(str(ROOT / "examples" / "molecular_dynamics.py"))["main"]
    assert main(tmp_path / "energy.png", cells=(5, 6, 7), steps=100) < 0.005
    assert (tmp_path / "energy.png").stat().st_size > 20_000
