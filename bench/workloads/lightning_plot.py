"""One short epoch in Lightning, its losses in pandas, and a plot of them."""
import hashlib
import io

import lightning
import matplotlib.pyplot as plt
import pandas as pd
import torch


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
        self.losses = []

    def training_step(self, batch):
        loss = torch.nn.functional.mse_loss(self.layer(batch), batch.sum(1, keepdim=True))
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
model = Regression()
trainer = lightning.Trainer(max_epochs=1, devices=1, barebones=True)
trainer.fit(model, torch.utils.data.DataLoader(torch.randn(64, 8), batch_size=16))
losses = pd.Series(model.losses, name="loss")
losses.plot()
picture = io.BytesIO()
plt.savefig(picture, format="png")
print(losses.describe().round(4).to_dict(), hashlib.sha256(picture.getvalue()).hexdigest()[:12])
