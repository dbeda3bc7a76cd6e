"""`arrayfeed inspect`: what some files hold, and a config to start from."""
