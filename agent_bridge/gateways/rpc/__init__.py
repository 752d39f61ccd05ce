"""JSON-RPC 2.0 and webhooks over HTTP.

`serving.py` runs the routes of `app.py`. A request is parsed by `protocol.py`, gets a thread from `calls.py`, and is
answered by a function in `methods/`.
"""
