"""Asking one peer or many.

`hub.py` has the public verbs. Each is made of requests: `requester.py` checks and addresses one, and `collector.py`
sends it and waits for the replies. `requests.py` has their form on the wire.
"""
