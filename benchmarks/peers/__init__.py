"""The alternatives, each a program of its own: `python -m benchmarks.peers.NAME w1 INPUT OUT`."""
