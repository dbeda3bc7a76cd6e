"""Train a small Keras 3 model on a dataset that arrayfeed built.

python examples/train_keras.py out/channels --x channel --y snr
python examples/train_keras.py out/images --x images --y labels --classes 10
"""

import argparse
import math

import keras

import arrayfeed


def build_model(x_shape: tuple[int, ...], y_shape: tuple[int, ...], classes: int) -> keras.Model:
    """A classifier if there are classes, and otherwise a regression."""
    model = keras.Sequential(
        [
            keras.Input(x_shape),
            keras.layers.Flatten(),
            keras.layers.Dense(64, activation="relu"),
            keras.layers.Dense(classes or math.prod(y_shape)),
        ]
    )
    if classes:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile("adam", loss, metrics=["accuracy"])
    else:
        model.add(keras.layers.Reshape(y_shape or (1,)))
        model.compile("adam", "mean_squared_error")
    return model


def main(arguments: list[str] | None = None) -> list[float]:
    """Returns the training loss of each epoch."""
    parser = argparse.ArgumentParser(description="Train a small model on an arrayfeed dataset.")
    parser.add_argument("folder", help="the output of `arrayfeed run`")
    parser.add_argument("--x", required=True, help="the input feature")
    parser.add_argument("--y", required=True, help="the target feature")
    parser.add_argument("--classes", type=int, default=0, help="how many, if y is a class id")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args(arguments)

    data = arrayfeed.open(options.folder)
    train = data.load("train", batch_size=64, shuffle=True, x=options.x, y=options.y)
    val = data.load("val", 256, x=options.x, y=options.y) if data.counts.get("val") else None

    x_shape, y_shape = (tuple(spec.shape[1:]) for spec in train.element_spec)
    model = build_model(x_shape, y_shape, options.classes)
    # `load` has shuffled. Keras cannot shuffle a dataset, and warns unless told not to try.
    history = model.fit(train, validation_data=val, epochs=options.epochs, shuffle=False, verbose=2)
    return list(history.history["loss"])


if __name__ == "__main__":
    main()
