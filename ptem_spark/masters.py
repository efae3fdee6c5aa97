"""What a Spark master's name says."""


def is_local(master: str | None) -> bool:
    """Whether tasks run inside the driver's own JVM."""
    return master is None or master.partition("[")[0] == "local"


def is_on_this_machine(master: str | None) -> bool:
    """Also true of `local-cluster`, whose executors are processes of their own."""
    return master is None or master.startswith("local")
