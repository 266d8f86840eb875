"""The scripts of the built-in episodes."""

from lookaway.world.content.scripts import long, multi, short

SCRIPTS = short.SCRIPTS | long.SCRIPTS | multi.SCRIPTS
