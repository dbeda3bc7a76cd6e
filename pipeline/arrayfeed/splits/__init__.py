"""Which split each sample is in, worked out for any sample without a list of all of them."""
