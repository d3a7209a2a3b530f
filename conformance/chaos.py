"""The long chaos run under the real manager: `make conformance-chaos ARGS=--help`."""

import sys

from conformance.manager import RealManager
from nodetide.model.errors import UserError
from tests.chaos.command import main
from tests.support import waiting

try:
    RealManager.require_usable()
except UserError as error:
    sys.exit(f"error: {error}")
waiting.TIMEOUT = RealManager.patience
sys.exit(main("python -m conformance.chaos", RealManager))
