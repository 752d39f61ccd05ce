"""JSON-RPC 2.0 and webhooks over HTTP."""
