"""`python -m ropewalk`."""

from ropewalk.cli import main

raise SystemExit(main())
