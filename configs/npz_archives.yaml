# yaml-language-server: $schema=schema.json
# w4: compressed .npz archives, each with its own number of samples, as one flat dataset.
# Sample data: python examples/sample_data.py w4

input: ../data/w4/*.npz
output: ../out/archives
sample_axis: 0

features:                       # without steps, values are stored bit for bit
  features:
    path: features              # the key in each archive
  labels:
    path: labels

# Without `split`, every sample is in `train`.
