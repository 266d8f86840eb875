"""Scene objects, timed actions, and the simulation that converts them to a record."""
