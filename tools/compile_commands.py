"""Prints compile_commands.json for editors. Usage: compile_commands.py COMPILER FLAG..."""

import json
import sys
from pathlib import Path


def main(command: list[str]) -> None:
    files = sorted(str(path) for folder in ("src", "tests") for path in Path(folder).rglob("*.c"))
    entries = [{"directory": str(Path.cwd()), "file": file, "arguments": [*command, "-c", file]}
               for file in files]
    print(json.dumps(entries, indent=1))


if __name__ == "__main__":
    main(sys.argv[1:])
