"""`python -m freshctr`."""

from freshctr.cli import main

main()
