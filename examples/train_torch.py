"""Cross-validate a small PyTorch model, and export one that works in the input files' own units.

python examples/train_torch.py out/levels --x wave --y level --new "new/*.npz"

The dataset needs `split: {folds: N}`, and an `x` and a `y` of fixed shapes. arrayfeed-light and
PyTorch are all that this takes.
"""

import argparse
import math

import torch
from torch import nn
from torch.utils.data import DataLoader

import arrayfeed


def train(data: arrayfeed.Dataset, x: str, y: str, epochs: int) -> nn.Module:
    """A network from transformed `x` to transformed `y`."""
    inputs, outputs = (math.prod(n or 0 for n in data.features[name].shape) for name in (x, y))
    layers = [nn.Flatten(), nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs)]
    network = nn.Sequential(*layers, nn.Unflatten(1, data.features[y].shape or (1,)))
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    batches = data.batches("train", 32, shuffle=True, x=x, y=y)
    loader = DataLoader(batches, batch_size=None, num_workers=2, persistent_workers=True)
    for _ in range(epochs):  # Each pass has another order.
        for samples, targets in loader:
            predicted = network(samples).reshape(targets.shape)
            optimizer.zero_grad()
            nn.functional.mse_loss(predicted, targets).backward()
            optimizer.step()
    return network.eval()


@torch.no_grad()
def mean_error(data: arrayfeed.Dataset, network: nn.Module, x: str, y: str) -> float:
    """On `val`, in the raw units of `y`."""
    undo, total, count = data.module(y, inverse=True), 0.0, 0
    for samples, targets in DataLoader(data.batches("val", 256, x=x, y=y), batch_size=None):
        errors = undo(network(samples).reshape(targets.shape)) - undo(targets)
        total, count = total + errors.abs().sum().item(), count + errors.numel()
    return total / count


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small model on a dataset with folds.")
    parser.add_argument("folder", help="the output of `arrayfeed run`")
    parser.add_argument("--x", required=True, help="the input feature")
    parser.add_argument("--y", required=True, help="the target feature")
    parser.add_argument("--new", required=True, help="input files to predict for")
    parser.add_argument("--model", default="model.pt2", help="where the exported model goes")
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    data, x, y = arrayfeed.open(options.folder), options.x, options.y
    torch.manual_seed(0)

    for number in range(data.folds):
        fold = data.fold(number)  # Its steps were fitted without its `val`.
        error = mean_error(fold, train(fold, x, y, options.epochs), x, y)
        print(f"Fold {number}: mean absolute error {error:.4g}")

    network = train(data, x, y, options.epochs)
    model = nn.Sequential(data.module(x), network, data.module(y, inverse=True))
    example = torch.as_tensor(data.arrays("train", x=x, raw=True)[:2])
    any_batch = ({0: torch.export.Dim.DYNAMIC},)
    torch.export.save(
        torch.export.export(model, (example,), dynamic_shapes=any_batch), options.model
    )

    exported = torch.export.load(options.model).module()  # This needs PyTorch alone.
    for batch in data.read(options.new, features=x, raw=True):
        for prediction in exported(torch.as_tensor(batch[x])):
            print(y, *prediction.flatten().tolist())


if __name__ == "__main__":
    main()
