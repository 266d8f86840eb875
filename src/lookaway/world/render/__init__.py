"""Rendering of a record: three proxy representations, a shaded view, depth and instance ids."""

from lookaway.world.render.render_modes import PROXIES, Proxy, RenderMode, assign_identity_colours
from lookaway.world.render.renderer import Renderer

__all__ = ["PROXIES", "Proxy", "RenderMode", "Renderer", "assign_identity_colours"]
