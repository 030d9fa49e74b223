import os
import sys

from tidemill.search.index import upkeep
from tidemill.settings import Settings
from tidemill.store.store import Store

_CHORES = {"refresh": upkeep.refresh_indexes, "compact": upkeep.compact_indexes, "mend": upkeep.mend_indexes}

if __name__ == "__main__":
    # Searches go first.
    os.nice(10)
    _CHORES[sys.argv[1]](Store(Settings.load()))
