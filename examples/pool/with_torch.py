"""PyTorch's own allocator fails here, since it never runs Python's collector."""

import torch
from ebbline.pool import use_in_torch

pools = use_in_torch(headroom="256MiB")
quarter = torch.cuda.mem_get_info()[0] // 4
for _ in range(20):
    node: dict[str, object] = {"x": torch.empty(quarter, dtype=torch.uint8, device="cuda")}
    node["self"] = node
stats = pools[0].stats()
print(f"done, with {stats.young_collections + stats.full_collections} collections")
