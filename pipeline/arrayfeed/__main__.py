"""`python -m arrayfeed`."""

from arrayfeed.cli.main import main

main()
