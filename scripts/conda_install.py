"""conda_install.py PREFIX PACKAGE: installs a conda-forge package where no conda client is."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix: str, package: str) -> None:
    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
