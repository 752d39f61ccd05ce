"""The server that queues sealed envelopes. It cannot read them, and knows nothing of what they mean."""
