"""The back ends that call video models. Plug-ins add others through the `lookaway.generators` entry points."""
