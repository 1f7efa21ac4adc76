"""The web viewer: a JSON API on loopback, and the static page that shows it."""
