"""The client for a home on this machine. The command line is another face of it."""

from tidemill.client.local.admin import Administering
from tidemill.client.local.corrections import Amending
from tidemill.client.local.ingest import Ingesting
from tidemill.client.local.jobs import Controlling
from tidemill.client.local.models import Generating
from tidemill.client.local.questions import Asking
from tidemill.client.local.relations import Relating
from tidemill.client.local.search import Searching


class Tidemill(Generating, Relating, Asking, Ingesting, Controlling, Searching, Amending, Administering):
    """Arguments overrule the TIDEMILL_* variables. Workers that it starts stay until it is closed."""
