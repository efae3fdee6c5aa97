"""What a Spark master's name says."""


def is_local(master: str) -> bool:
    """Whether tasks run inside the driver's own JVM."""
    return master.partition("[")[0] == "local"
