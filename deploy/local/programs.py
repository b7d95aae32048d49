"""Finds Java, Maven and Redis on PATH, or installs them from conda-forge into the user's cache."""

import asyncio
import re
import shutil
import ssl
import subprocess
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deploy.local.cache import cached
from deploy.local.errors import LaunchError, last_lines

OLDEST_JAVA = 17
OLDEST_REDIS = 7


def java() -> Path:
    found = _on_path("java", "-version", r'version "(\d+)', OLDEST_JAVA)
    return found or _from_conda("java", "openjdk 21.*", finish=_trust_system_authorities)


def maven() -> Path:
    found = shutil.which("mvn")
    return Path(found) if found else _from_conda("mvn", "maven 3.*")


def redis_server() -> Path:
    return (
        _on_path("redis-server", "--version", r"v=(\d+)", OLDEST_REDIS)
        or _on_path("valkey-server", "--version", r"v=(\d+)", OLDEST_REDIS)
        or _from_conda("valkey-server", "valkey-server >=8")
    )


def java_home() -> Path:
    """Asks Java itself, since the program on PATH can be a version manager's wrapper."""
    settings = run("Asking Java for its home", [java(), "-XshowSettings:properties", "-version"])
    return Path(re.findall(r"java\.home = (.+)", settings)[0])


def run(
    purpose: str,
    command: Sequence[str | Path],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Runs a program to its end and returns all that it printed."""
    try:
        result = subprocess.run(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise LaunchError(f"{purpose} failed: cannot run {command[0]}: {error.strerror}") from error
    if result.returncode:
        raise LaunchError(f"{purpose} failed:\n{last_lines(result.stdout)}")
    return result.stdout


def _on_path(program: str, version_flag: str, major_pattern: str, oldest: int) -> Path | None:
    found = shutil.which(program)
    if not found:
        return None
    try:
        major = re.search(major_pattern, run(f"Checking {program}", [found, version_flag]))
    except LaunchError:
        # macOS has a `java` that only says that Java is not installed.
        return None
    return Path(found).absolute() if major and int(major[1]) >= oldest else None


def _trust_system_authorities(java: Path) -> None:
    """conda's Java knows only public authorities, so Maven would fail behind a company's proxy or mirror."""
    if bundle := ssl.get_default_verify_paths().cafile:
        source = Path(__file__).with_name("TrustCertificates.java")
        run(f"Giving Java the certificates of {bundle}", [java, source, bundle])


def _from_conda(program: str, spec: str, finish: Callable[[Path], None] | None = None) -> Path:
    async def install(prefix: Path) -> None:
        import rattler  # slow to import, and seldom needed

        records = await rattler.solve(
            ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    def fill(prefix: Path) -> None:
        try:
            # Its own thread, because the caller may already be inside an event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, install(prefix)).result()
        except Exception as error:  # rattler's errors share no base class
            raise LaunchError(
                f"There is no usable {program} on PATH, and conda-forge did not supply '{spec}'. "
                f"Install it, or check the network.\n{last_lines(str(error))}"
            ) from error
        if finish:
            finish(prefix / "bin" / program)

    return cached(spec.split()[0], fill) / "bin" / program
