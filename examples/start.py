"""A short program with a long start: a few steps of training a small convolutional network."""

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 14 * 14, 10)).to(device)
optimiser = torch.optim.Adam(model.parameters())
images, labels = torch.randn(32, 3, 16, 16, device=device), torch.randint(10, (32,), device=device)
for _ in range(5):
    optimiser.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimiser.step()
print(f"loss on {device} after 5 steps: {loss.item():.4f}")
