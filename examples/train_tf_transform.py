"""Train and serve a classifier from a dataset's folder, with TensorFlow and tf.Transform alone.

python examples/train_tf_transform.py out/signals requests.tfrecord --x signal --y kind

The label needs the step `vocabulary`. The second argument holds raw tf.Examples, as a client would
send them, each with the `_index` of its sample in the dataset.
docs/guides/tf-transform.md makes both.
"""

import argparse

import tensorflow as tf
import tensorflow_transform as tft

INDEX = {"_index": tf.io.FixedLenFeature([], tf.int64)}


def train(output: tft.TFTransformOutput, folder: str, x: str, y: str) -> tf.keras.Model:
    spec = output.transformed_feature_spec()
    batches = tf.data.experimental.make_batched_features_dataset(
        f"{folder}/train/*", batch_size=32, features=spec, label_key=y, num_epochs=1
    )
    features = tf.keras.Input(spec[x].shape, name=x)
    hidden = tf.keras.layers.Dense(32, "relu")(tf.keras.layers.Flatten()(features))
    classes = output.vocabulary_size_by_name(y)
    model = tf.keras.Model({x: features}, tf.keras.layers.Dense(classes, "softmax")(hidden))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(batches.map(lambda batch, label: ({x: batch[x]}, label)), epochs=10, verbose=2)
    return model


def export(model: tf.keras.Model, output: tft.TFTransformOutput, x: str, y: str, path: str) -> None:
    model.tft_layer = output.transform_features_layer()  # As an attribute, it is saved too.
    labels = tf.constant(output.vocabulary_by_name(y))
    spec = output.raw_feature_spec()
    del spec[y]

    def serve(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        transformed = model.tft_layer(tf.io.parse_example(examples, spec))
        scores = model({x: transformed[x]})
        return {"scores": scores, "label": tf.gather(labels, tf.argmax(scores, axis=1))}

    signature = [tf.TensorSpec([None], tf.string, name="examples")]
    model.save(path, signatures=tf.function(serve, input_signature=signature))


def largest_difference(
    model: tf.keras.Model, path: str, folder: str, requests: str, x: str
) -> float:
    """Between the served scores of the raw samples, and the model's for the stored ones."""
    served = tf.saved_model.load(path)
    from_raw: dict[int, tf.Tensor] = {}
    for examples in tf.data.TFRecordDataset(requests).batch(256):
        indexes = tf.io.parse_example(examples, INDEX)["_index"].numpy()
        scores = served.signatures["serving_default"](examples=examples)["scores"]
        from_raw.update(zip(indexes, scores, strict=True))
    spec = tft.TFTransformOutput(folder).transformed_feature_spec() | INDEX
    differences = []
    for records in tf.data.TFRecordDataset(tf.io.gfile.glob(f"{folder}/*/*.tfrecord")).batch(256):
        batch = tf.io.parse_example(records, spec)
        for index, scores in zip(batch["_index"].numpy(), model({x: batch[x]}), strict=True):
            if index in from_raw:
                differences.append(float(tf.reduce_max(abs(scores - from_raw[index]))))
    return max(differences)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train and serve with tf.Transform alone.")
    parser.add_argument("folder", help="the output of `arrayfeed run`")
    parser.add_argument("requests", help="a TFRecord file of raw tf.Examples")
    parser.add_argument("--x", required=True, help="the input feature")
    parser.add_argument("--y", required=True, help="the label")
    parser.add_argument("--export", default="served", help="the folder for the SavedModel")
    options = parser.parse_args()

    output = tft.TFTransformOutput(options.folder)
    model = train(output, options.folder, options.x, options.y)
    export(model, output, options.x, options.y, options.export)
    gap = largest_difference(model, options.export, options.folder, options.requests, options.x)
    print(f"The scores from raw and from stored samples differ by at most {gap:.1e}")


if __name__ == "__main__":
    main()
