"""The phases as Beam transforms. Only task numbers and mergeable summaries flow through them."""
