"""`inspect`: what some files hold, and a first config for them."""
