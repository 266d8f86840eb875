"""Generate a suite's videos with a video model."""
