"""From recordings to samples at known bytes: decoding, spools, and the table."""
