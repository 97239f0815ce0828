"""Runs all measurements, or those named: make bench ARGS=overhead"""

import resource
import sys

import aiohttp
import uvloop

from tests.benchmarks import flat_out, fleet, load, overhead, scaling, team
from tests.benchmarks.targets import start

MEASUREMENTS = {
    "overhead": overhead.run,
    "flat-out": flat_out.run,
    "long-burst": load.long_burst,
    "team": team.steady,
    "stress": team.stress,
    "fleet-cpu": fleet.audit_cpu,
    "fleet-writers": fleet.writers,
    "streams": load.streams,
    "start-up": load.start_up,
    "prompt-size": scaling.prompt_size,
    "conversations": scaling.conversation_count,
    "audit-memory": load.audit_memory,
    "soak": load.soak,
}


async def main(names):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with start("direct") as provider:
        for name in names:
            print(f"\n## {name}\n", flush=True)
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
                await provider.ready(session, load.SMALL)
                await MEASUREMENTS[name](session, provider)


if unknown := set(sys.argv[1:]) - MEASUREMENTS.keys():
    sys.exit(f"unknown measurement {min(unknown)}; choose from {', '.join(MEASUREMENTS)}")
uvloop.run(main(sys.argv[1:] or MEASUREMENTS))
