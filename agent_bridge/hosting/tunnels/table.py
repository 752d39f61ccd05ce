"""The providers of tunnels. To add one, give it a `TunnelName`, write its module, and name that here."""

from . import cloudflared, ngrok
from .provider import TunnelName

PROVIDERS = {provider.name: provider for provider in (ngrok.PROVIDER, cloudflared.PROVIDER)}
DEFAULT = TunnelName.NGROK
