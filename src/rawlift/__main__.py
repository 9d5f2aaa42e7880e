import sys

from rawlift.cli import main

if __name__ == "__main__":
    sys.exit(main())
