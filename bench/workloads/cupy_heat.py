"""Twenty steps of the heat equation in CuPy."""
import cupy as cp

heat = cp.zeros((512, 512), dtype=cp.float32)
heat[0, :] = 100
for _ in range(20):
    heat[1:-1, 1:-1] = (heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]) / 4
print(heat.sum(axis=1)[:4].tolist())
