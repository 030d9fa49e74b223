"""The Python client. The command line is another face of it."""

from tidemill.client.administering import Administering
from tidemill.client.amending import Amending
from tidemill.client.asking import Asking
from tidemill.client.controlling import Controlling
from tidemill.client.generating import Generating
from tidemill.client.ingesting import Ingesting
from tidemill.client.relating import Relating
from tidemill.client.searching import Searching


class Tidemill(Generating, Relating, Asking, Ingesting, Controlling, Searching, Amending, Administering):
    """Arguments overrule the TIDEMILL_* variables. Workers that it starts stay until it is closed."""
