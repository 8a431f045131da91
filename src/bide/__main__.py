import sys

from bide.cli.main import main

sys.exit(main())
