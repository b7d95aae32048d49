"""A worker that commits past unfinished records, to show that the checker notices."""

import sys

from stream_app.cli.main import main
from stream_app.kafka.progress import Progress

if __name__ == "__main__":
    Progress.committable = lambda progress: progress._next_offset
    sys.argv[1:] = ["worker"]
    main()
