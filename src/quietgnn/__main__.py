import sys

from quietgnn.cli import main

sys.exit(main())
