import os
from contextlib import closing
from pathlib import Path

import pytest
from helpers import model_file, read, run

import mfcn
from mfcn.data import dataset

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def address():
    """Two nodes on loopback, each with one CPU and the name of a GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray's switch for loopback alone
        cluster = pytest.importorskip("ray.cluster_utils").Cluster()
        node = {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
        cluster.add_node(**node, include_dashboard=False)
        cluster.add_node(**node)
        yield cluster.address
        cluster.shutdown()


def test_cluster_gives_the_local_results_even_if_a_worker_is_killed(address, tiles, monkeypatch):
    monkeypatch.setattr(dataset, "SHARD_VALUES", 2 * 48 * 48 * 3)
    mark = str(Path("killed").absolute())
    body = f"if os.getpid() != {os.getpid()} and not os.path.exists({mark!r}):\n"
    body += f"    os.mkdir({mark!r})\n    os.kill(os.getpid(), 9)\nreturn up"
    options = {
        "datasets": tiles,
        "models": ["bicubic", "fsrcnn", model_file("mortal", body)],
        "scales": 2,
        "device": "cpu",
    }
    local, spread = run(**options, out="local"), run(**options, ray=address, timing=True, out="spread")
    assert Path("killed").exists() and not spread.failures
    assert [case.scores for case in spread.cases] == [case.scores for case in local.cases]
    assert spread.figures == local.figures
    assert len({case.timing.environment for case in spread.cases}) == 1

    mfcn.upscale(tiles, "here", "fsrcnn", device="cpu")
    mfcn.upscale(tiles, "there", "fsrcnn", device="cpu", ray=address)
    for path in tiles.rglob("*.png"):
        assert (read("here" / path.relative_to(tiles)) == read("there" / path.relative_to(tiles))).all()


def test_each_gpu_has_one_worker_for_life(address):
    from mfcn.support.pool import Pool

    with closing(Pool(address, "cuda", lambda device: (device, os.getpid()))) as pool:
        calls = [(index,) for index in range(20)]
        seen = {
            found for _, found in pool.spread(lambda worker, _: (*worker, os.environ["CUDA_VISIBLE_DEVICES"]), calls)
        }
    assert len(seen) == 2 and {(device, visible) for device, _, visible in seen} == {("cuda", "0")}
