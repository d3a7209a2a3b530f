"""The long chaos run: `python -m tests.chaos --help`."""

import sys

from tests.chaos.command import main
from tests.support.stand_in import StandIn

sys.exit(main("python -m tests.chaos", StandIn))
