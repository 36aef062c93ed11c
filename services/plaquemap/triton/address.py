"""Which Triton, if any, runs this process's networks."""

_address: str | None = None


def use_triton(address: str | None) -> None:
    """From now on, have the Triton at HOST:PORT run the network. With None, this process does."""
    global _address
    _address = address


def triton_address() -> str | None:
    return _address
