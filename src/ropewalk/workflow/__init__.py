"""The issue workflow: one piece of work, carried across any number of sessions.

Each command is a function of a `Workspace`, in its own module: `starting.start`, `saving.save`,
`finishing.done`, `growing.grow` and `choosing.choose`. `reports` puts their results into words.
"""
