"""How whoever runs a job asks it to save and stop."""


class StopRequest:
    """Nobody ever makes this one."""

    received = 0
    """The number of the signal that asked, or 0."""

    def defer(self) -> None:
        """From now on a request is only noted, as the job will look for it between steps."""

    def release(self) -> None:
        """From now on it takes effect at once again."""
