import sys

from ch2o.cli.main import main

sys.exit(main())
