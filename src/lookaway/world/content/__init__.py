"""The content of the built-in episodes: actors, props, layouts and scripts."""
