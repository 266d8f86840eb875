"""The public Python API. The command line calls the same functions."""
