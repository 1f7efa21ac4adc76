"""One module for each subcommand. Keep slow imports inside `run`: `--help` loads them all."""
