# yaml-language-server: $schema=schema.json
# w1: one MATLAB v7.3 file whose variable `data` is a cell array of structs.
# Sample data: python examples/sample_data.py w1

input: ../data/w1/dataset.mat   # relative paths start at this file's folder
output: ../out/channels

features:
  channel:
    path: data{:}.channel       # one sample per cell, oriented as MATLAB shows it: 64 x 32
    steps:
      - complex: real_imag      # complex [64, 32] becomes real [64, 32, 2]
      - standardize             # with the mean and deviation of the training split
  snr:
    path: data{:}.snr
    shape: []                   # MATLAB's 1 x 1 becomes a scalar

split:
  fractions: {train: 0.8, val: 0.1, test: 0.1}
