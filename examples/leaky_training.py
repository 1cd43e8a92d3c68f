"""Trains a small classifier with NumPy, and leaks. With --fixed, it does not."""

import sys

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[np.float64]

FEATURES, CLASSES, BATCH, STEPS = 256, 10, 2048, 300


class Metrics:
    def __init__(self, fixed: bool) -> None:
        self.fixed = fixed
        self.confidences: list[Array] = []

    def record(self, probabilities: Array) -> None:
        # A slice is a view: keeping one row keeps the whole batch.
        row = probabilities[0]
        self.confidences.append(row.copy() if self.fixed else row)
        if self.fixed:
            del self.confidences[:-5]


def predict(inputs: Array, weights: Array) -> Array:
    scores = np.exp(inputs @ weights)
    probabilities: Array = scores / scores.sum(axis=1, keepdims=True)
    return probabilities


def main() -> None:
    random = np.random.default_rng(0)
    truth = random.normal(size=(FEATURES, CLASSES))
    weights = np.zeros((FEATURES, CLASSES))
    metrics = Metrics(fixed="--fixed" in sys.argv)
    for step in range(1, STEPS + 1):
        inputs = random.normal(size=(BATCH, FEATURES))
        labels = np.eye(CLASSES)[(inputs @ truth).argmax(axis=1)]
        probabilities = predict(inputs, weights)
        weights -= 0.1 * inputs.T @ (probabilities - labels) / BATCH
        metrics.record(probabilities)
        if step % 10 == 0:
            loss = -np.log((probabilities * labels).sum(axis=1)).mean()
            print(f"step {step}/{STEPS}  loss {loss:.3f}")


if __name__ == "__main__":
    main()
