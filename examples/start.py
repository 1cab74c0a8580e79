"""A short program with a long start: one training step if PyTorch is installed, and otherwise some large imports."""

import importlib.util

if importlib.util.find_spec("torch"):
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 8).to(device)
    optimiser = torch.optim.Adam(model.parameters())
    loss = model(torch.randn(4, 64, device=device)).square().mean()
    loss.backward()
    optimiser.step()
    print(f"loss on {device}: {loss.item():.6f}")
else:
    names = "asyncio decimal doctest email.mime.multipart http.server logging.config unittest.mock xmlrpc.server"
    print("imported", *(importlib.import_module(name).__name__ for name in names.split()))
