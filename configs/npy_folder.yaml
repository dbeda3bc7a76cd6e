# yaml-language-server: $schema=schema.json
# w3: thousands of .npy files, each of which is one sample.
# Sample data: python examples/sample_data.py w3

input: ../data/w3               # every data file in this folder and below it
output: ../out/scans

features:
  scan:
    sample_axis: none           # a whole file is one sample
    steps:
      - db: {factor: 20, floor: 1}   # 20 * log10(max(x, 1))
      - standardize

split:
  fractions: {train: 0.8, val: 0.1, test: 0.1}
