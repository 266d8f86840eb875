"""Measurements, which compute numbers from a video's frames. Each back end has its own module."""
