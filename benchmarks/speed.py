"""Print the tables of docs/speed.md: all of them, or those named."""

import sys

from benchmarks.commands import commands
from benchmarks.networks import models, pictures, runtimes, training

_TABLES = {table.__name__: table for table in (models, pictures, runtimes, commands, training)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= _TABLES.keys():
        sys.exit(f"usage: python -m benchmarks.speed [{'] ['.join(_TABLES)}]")
    for name in sys.argv[1:] or _TABLES:
        _TABLES[name]()
