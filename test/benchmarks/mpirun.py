"""Starts ranks on this machine, for the tests and the benchmarks."""

TRANSPORTS = {"memory": "vader", "tcp": "tcp"}
ENVIRONMENT = {
    "HWLOC_COMPONENTS": "-linux",  # It prints warnings in a root that has no /sys.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_orte_execute_quiet": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def mpirun(ranks: int, transport: str = "memory") -> list[str]:
    """The start of a command, to run with ENVIRONMENT."""
    return ["mpirun", "-n", str(ranks), "--mca", "btl", f"self,{TRANSPORTS[transport]}"]
