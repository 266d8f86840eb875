"""Scripts that run in an external program's interpreter, which may be Python 3.9 and does not have lookaway."""
