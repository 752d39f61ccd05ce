"""The agents as models, in the form of OpenAI's chat API. `serve` and an agent's own port have it under `/v1`.

`app.py` has the routes. `request.py` makes a prompt of the messages, `completion.py` runs it and sends the reply, and
`errors.py` and `retries.py` see that a client's own retries do not run it again.
"""
