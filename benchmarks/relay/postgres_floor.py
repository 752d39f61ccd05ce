"""The floor on PostgreSQL: one durable insert and a notification per send, no authentication. Arguments: PORT URL"""

import sys

import psycopg
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

URL = sys.argv[2]
# One statement, so that a send is one round trip and one commit.
SEND = "INSERT INTO mail(box, body) VALUES(%s, %s) RETURNING seq, pg_notify('mail', box)"

with psycopg.connect(URL) as setup:
    setup.execute("CREATE TABLE mail(seq bigserial PRIMARY KEY, box text, body bytea)")
    setup.execute("CREATE INDEX ON mail(box, seq)")
# There are as many connections as there have been requests at once.
idle_connections: list[psycopg.AsyncConnection] = []


async def send(request):
    body = await request.body()
    if idle_connections:
        connection = idle_connections.pop()
    else:
        connection = await psycopg.AsyncConnection.connect(URL, autocommit=True)
    cursor = await connection.execute(SEND, (request.path_params["box"], body), prepare=True)
    seq, _ = await cursor.fetchone()
    idle_connections.append(connection)
    return Response(str(seq))


app = Starlette(routes=[Route("/{box}", send, methods=["POST"])])
uvicorn.run(
    app,
    host="127.0.0.1",
    port=int(sys.argv[1]),
    http="h11",
    loop="asyncio",
    log_level="error",
    timeout_graceful_shutdown=1,
)
