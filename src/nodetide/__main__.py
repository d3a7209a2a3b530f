import sys

from nodetide.cli.main import main

sys.exit(main())
