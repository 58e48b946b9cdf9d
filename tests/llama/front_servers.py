"""Command lines and clients for the tests of the front."""

import httpx
from llama_paths import MODEL, PREFIX, TOKENDRAW

SEVEN, EIGHT = 22, 23  # the tokens "7" and "8"
PROMPT = "The old man and the sea. The old man and the dog. Yesterday he went to"
STOCK = [PREFIX / "bin/llama-server", "-m", MODEL, "-t", "1", "-c", "2048", "--fit", "off"]


def under_exec(*flags, request=None):
    return [TOKENDRAW, "exec", *(["--request", request] if request else []), "--", *STOCK, *flags]


def client_of(server, **options):
    return httpx.Client(base_url=server.url, trust_env=False, timeout=120, **options)
