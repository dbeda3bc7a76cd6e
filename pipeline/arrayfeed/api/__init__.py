"""`Dataset`: what a program does with a finished dataset."""
