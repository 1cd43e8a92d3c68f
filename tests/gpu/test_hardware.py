"""CUDA on a real GPU. `make test-gpu` runs these; nothing here uses a stand-in."""

import json
import re
import statistics
import time

import pytest
from harness import PYTHON, Workspace, account, assert_healthy, assert_leak, problems
from turns import Player

MIB = 2**20

TRAINING = """
    import json, os, sys, torch
    from torch import nn

    torch.manual_seed(0)
    layers = [layer for _ in range(4) for layer in (nn.Linear(1024, 1024), nn.ReLU())]
    model = nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    batch, kept = torch.randn(256, 1024, device="cuda"), []

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
"""


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.mark.parametrize("leaks", [False, True])
@pytest.mark.parametrize(
    ("setting", "pool"),
    [
        ("", "PyTorch pool"),
        ("expandable_segments:True", "PyTorch pool"),
        ("backend:cudaMallocAsync", "CUDA async pool"),
    ],
)
def test_pytorch(work, setting, pool, leaks):
    job = f"""
        import ebbline, time
        for _ in range(300):
            step()
            result = torch.ones(2**19, device="cuda")  # LEAK
            if {leaks}:
                kept.append(result)
            torch.cuda.synchronize()
            ebbline.step()
        stats = torch.cuda.memory_stats()
        print(json.dumps([stats[f"{{k}}_bytes.all.current"] for k in ("allocated", "reserved")]))
        # Quick steps are not all measured, and this one is.
        time.sleep(0.2)
        ebbline.step()
    """
    result = work.run(PYTHON, work.script(TRAINING, job), env={"PYTORCH_CUDA_ALLOC_CONF": setting})
    assert result.returncode == 0, result.stderr
    report = work.report()
    ours = account(report, "cuda:0", pool)
    assert [ours["used"], ours["reserved"]] == json.loads(result.stdout)
    if leaks:
        assert_leak(report, 2 * MIB, memory="cuda:0")
    else:
        assert_healthy(report)


@pytest.mark.parametrize("setting", ["", "backend:cudaMallocAsync"])
def test_cuda_graphs(work, setting):
    job = """
        import ebbline
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        with torch.no_grad():
            with torch.cuda.stream(side):
                wanted = model(batch)
            torch.cuda.synchronize()
            with torch.cuda.graph(graph):
                output = model(batch)
                ebbline.step()
        for _ in range(200):
            graph.replay()
            assert torch.allclose(output, wanted, atol=1e-3)
            ebbline.step()
    """
    assert_healthy(work.diagnose_python(TRAINING, job, env={"PYTORCH_CUDA_ALLOC_CONF": setting}))


def test_torch_compile(work):
    job = """
        model = torch.compile(model)
        for _ in range(300):
            step()
            kept.append(torch.ones(2**19, device="cuda"))  # LEAK
    """
    assert_leak(work.diagnose_python(TRAINING, job), 2 * MIB, memory="cuda:0")


def test_the_profiler_beside_us(work):
    job = """
        with torch.profiler.profile(profile_memory=True) as profile:
            for _ in range(5):
                step()
        events = profile.events()
        assert any(event.device_memory_usage > 0 for event in events)
        assert any(event.device_type == torch.autograd.DeviceType.CUDA for event in events)
        for _ in range(300):
            step()
    """
    assert_healthy(work.diagnose_python(TRAINING, job))


def test_cupy(work):
    job = work.script("""
        import cupy, ebbline, time
        kept, pool = [], cupy.get_default_memory_pool()
        for _ in range(100):
            (cupy.ones(2**22) * 2).sum().get()
            kept.append(cupy.ones(2**18))  # LEAK
            time.sleep(0.01)
            ebbline.step()
        print([pool.used_bytes(), pool.total_bytes()])
    """)
    result = work.run(PYTHON, job)
    report = work.report()
    assert_leak(report, 2 * MIB, memory="cuda:0")
    ours = account(report, "cuda:0", "CuPy pool")
    assert [ours["used"], ours["reserved"]] == json.loads(result.stdout)


JAX = """
    import ebbline, jax, jax.numpy as jnp
    assert jax.default_backend() == "gpu"
    double, start, kept = jax.jit(lambda x: x * 2), jnp.ones(2**20), []
    for _ in range(200):
        kept.append(double(start).block_until_ready())  # LEAK
        ebbline.step()
"""


def test_jax_without_its_pool(work):
    report = work.diagnose_python(JAX, env={"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"})
    assert (problems(report)[0]["cause"], problems(report)[0]["memory"]) == ("leak", "cuda:0")
    assert problems(report)[0]["bytes_per_step"] == pytest.approx(4 * MIB, rel=0.05)


def test_the_pool_of_jax_is_a_stated_blind_spot(work):
    assert any("if that is a pool" in spot for spot in work.diagnose_python(JAX)["blind_spots"])


FULL_CACHE = """
    import torch
    square, blocks = torch.ones(64, 64, device="cuda"), []
    output = square + square
    for size in (2**30, 2**25, 2**21, 2**19):
        try:
            while True:
                blocks.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            pass
    blocks.clear()
    torch.mm(square, square, out=output)
"""


def test_cublas_fails_behind_a_full_cache(work):
    report = work.diagnose_python(FULL_CACHE, exit_code=1)
    [finding] = [found for found in problems(report) if found["cause"] == "outside-pool"]
    assert re.match("libcublas", finding["library"])
    assert report["failures"][0]["owners"][0]["kind"] == "pool-idle"


def test_headroom_lets_cublas_through(work):
    work.diagnose_python(FULL_CACHE, options=["--headroom", "1GiB"])
    assert work.report()["guard"]["headroom_refusals"] > 0


@pytest.mark.parametrize(
    ("module", "take"),
    [
        ("torch", "torch.empty(size, dtype=torch.uint8, device='cuda')"),
        ("cupy", "cupy.empty(size, dtype='uint8')"),
    ],
)
def test_a_pool_recovers_under_a_limit(work, module, take):
    pytest.importorskip(module, reason=f"NOT TESTED: {module} is missing")
    job = f"""
        import {module}
        for size in range(2**30, 2**31, 2**27):
            {take}
    """
    report = work.diagnose_python(job, options=["--device-limit", "4GiB"])
    [peak] = [found for found in report["peaks"] if found["memory"] == "cuda:0"]
    assert peak["bytes"] <= 4 * 2**30
    assert report["guard"]["refusals"] > 0


def test_a_step_takes_at_most_three_percent_longer(work):
    job = """
        requests, replies = map(int, sys.argv[1:])
        os.write(replies, b"%d\\n" % os.getpid())
        while os.read(requests, 1):
            for _ in range(50):
                step()
            torch.cuda.synchronize()
            os.write(replies, b"\\n")
    """
    command = [PYTHON, work.script(TRAINING, job)]
    players = [Player(command, work.folder), Player(work.command(*command), work.folder)]
    ratios = []
    for turn in range(160):
        seconds = {}
        for player in players[:: 1 if turn % 2 else -1]:
            start = time.perf_counter()
            player.take_turn()
            seconds[player] = time.perf_counter() - start
        ratios.append(seconds[players[1]] / seconds[players[0]])
    for player in players:
        player.finish()
    print(f"step time against bare: quartiles {statistics.quantiles(ratios[10:])}")
    assert statistics.median(ratios[10:]) <= 1.03
