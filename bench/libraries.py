"""How Onward and its peers are installed, given a program to build, and launched."""

import argparse
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEER_PACKAGES = {"openmpi": "openmpi=5.0.11", "mpich": "mpich=5.0.2"}


@dataclass(frozen=True)
class Setting:
    ranks: int = 2
    network: str = "sm"
    helper: bool = False  # Onward's progress threads are on
    peer_helper: bool = False  # MPICH is also tried with its progress thread
    one_core: bool = False  # the ranks share a core; Open MPI is also tried with its yield switch, Onward is not told
    threads: bool = False  # each rank has several, so Open MPI is also tried unbound


@dataclass(frozen=True)
class Job:
    command: list[str]
    env: dict[str, str]


def mca(**parameters: str) -> list[str]:
    return [word for name, value in parameters.items() for word in ("--mca", name, value)]


def onward_jobs(prefix: Path, setting: Setting) -> dict[str, Job]:
    command = [str(prefix / "bin/onward-run"), "-n", str(setting.ranks)]
    if setting.network != "sm":
        command += mca(btl=f"self,{setting.network}")
    if setting.helper:
        command += mca(progress="async")
    return {"onward": Job(command, {})}


def openmpi_jobs(prefix: Path, setting: Setting) -> dict[str, Job]:
    base = [str(prefix / "bin/mpirun"), "--allow-run-as-root", "-n", str(setting.ranks)]
    if setting.ranks > len(os.sched_getaffinity(0)):
        base += ["--oversubscribe"]
    if setting.network == "mx":
        return {"openmpi-ofi": Job(base + mca(pml="cm", mtl="ofi", mtl_ofi_provider_include="tcp;ofi_rxm"), {})}
    own = mca(pml="ob1", btl=f"self,{setting.network}", btl_tcp_if_include="lo")
    ucx = mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any")
    jobs = {"openmpi": Job(base + own, {}), "openmpi-ucx": Job(base + ucx, {"UCX_TLS": f"self,{setting.network}"})}
    if setting.one_core:
        jobs["openmpi-yield"] = Job(base + own + mca(mpi_yield_when_idle="1"), {})
    if setting.threads:
        jobs["openmpi-ucx-unbound"] = Job(base + ucx + ["--bind-to", "none"], jobs["openmpi-ucx"].env)
    return jobs


def mpich_jobs(prefix: Path, setting: Setting) -> dict[str, Job]:
    base = [str(prefix / "bin/mpiexec"), "-hosts", "127.0.0.1", "-n", str(setting.ranks)]
    env = {"LD_LIBRARY_PATH": str(prefix / "lib"), "UCX_TLS": "self,sm"}
    if setting.network != "sm":
        env |= {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}
    jobs = {"mpich": Job(base + ["-bind-to", "core"], env)}
    if setting.peer_helper:
        jobs["mpich-async"] = Job(base, env | {"MPIR_CVAR_ASYNC_PROGRESS": "1"})
    return jobs


def jobs_for(setting: Setting, prefixes: dict[str, Path], programs: Path, arguments: list[str]) -> dict[str, Job]:
    """Each way to run the programs that build() made."""
    makers = {"onward": onward_jobs, "openmpi": openmpi_jobs, "mpich": mpich_jobs}
    pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if setting.one_core else []
    return {
        name: Job(job.command + pin + [str(programs / library)] + arguments, job.env)
        for library, prefix in prefixes.items()
        for name, job in makers[library](prefix, setting).items()
    }


def run(job: Job, seconds: int, isolate: bool = True) -> tuple[bool, str]:
    """Whether a job succeeded, and what it printed. Isolated, it sees no network but its own loopback."""
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"] if isolate else []
    with subprocess.Popen(
        isolated + job.command,
        env=os.environ | job.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            output = process.communicate()[0] + f"\nno answer in {seconds} s"
    return process.returncode == 0, output


def build(sources: list[Path], prefixes: dict[str, Path], programs: Path) -> None:
    """Makes one program for each library, under that library's name."""
    env = os.environ | {"OMPI_CC": "gcc", "MPICH_CC": "gcc"}
    for library, prefix in prefixes.items():
        compiler = prefix / "bin" / ("onward-mpicc" if library == "onward" else "mpicc")
        subprocess.run([compiler, "-O2", "-D_GNU_SOURCE", "-pthread", *sources, "-o", programs / library], check=True, env=env)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--onward", type=Path, metavar="PREFIX", help="where Onward is installed; without it, peers only")
    parser.add_argument("--peers", type=Path, default=Path.home() / ".cache/onward-peers", help="filled on first use")
    parser.add_argument("--rounds", type=int, default=5)


def install(options: argparse.Namespace) -> dict[str, Path]:
    """Installs the peers that are missing, and returns each library's prefix."""
    prefixes = {name: options.peers / name for name in PEER_PACKAGES}
    for name, prefix in prefixes.items():
        if not (prefix / "bin/mpicc").exists():
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", PEER_PACKAGES[name]], check=True)
    return prefixes | ({"onward": options.onward.resolve()} if options.onward else {})
