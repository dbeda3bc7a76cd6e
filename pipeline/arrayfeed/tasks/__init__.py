"""What each phase's tasks do, as plain Python. `stages` hands them to Beam."""
