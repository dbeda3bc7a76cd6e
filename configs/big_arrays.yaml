# yaml-language-server: $schema=schema.json
# w2: uint8 images and their labels, sorted by class, in two large .npy files.
# Sample data: python examples/sample_data.py w2
#
# For arrays in memory, the same config serves:
#   arrayfeed.run("configs/big_arrays.yaml", arrays={"images": x, "labels": y})

output: ../out/images
sample_axis: 0                  # the first axis of both arrays counts the samples

features:
  images:
    input: ../data/w2/images.npy
    steps:
      - divide: 255
  labels:
    input: ../data/w2/labels.npy

split:
  fractions: {train: 0.8, val: 0.1, test: 0.1}

# store: raw                    # keeps uint8 on disk, a quarter of the size, and divides in `load`
