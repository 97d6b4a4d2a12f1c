import sys

from ortdoctor.cli.main import main

sys.exit(main())
