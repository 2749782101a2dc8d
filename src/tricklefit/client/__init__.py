"""The Python client."""

from tricklefit.client.bodies import Body
from tricklefit.client.model import Model
from tricklefit.client.service import Client
from tricklefit.client.transport import QueueWarning

__all__ = ["Body", "Client", "Model", "QueueWarning"]
