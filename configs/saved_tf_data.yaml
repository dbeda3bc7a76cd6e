# yaml-language-server: $schema=schema.json
# w5: folders from tf.data.Dataset.save. Their length and compression are found by themselves.
# Sample data: python examples/sample_data.py w5

input: ../data/w5
output: ../out/runs

features:
  x:
    path: 0                     # the first part of each (x, y) element
  y:
    path: 1                     # float64, kept exactly

split:
  fractions: {train: 0.8, test: 0.2}
