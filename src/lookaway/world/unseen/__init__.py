"""Generation of `unseen` tasks, and of videos with injected faults. Each task has a process with a measurable state."""

from lookaway.world.making import Request, Work


def plan_worlds(request: Request) -> Work:
    """Return the work that `lookaway worlds unseen` does for `request`."""
    # The scorer imports this package's metadata module, and should not have to import the renderer.
    from lookaway.world.unseen.tasks import plan_tasks

    return plan_tasks(request)
