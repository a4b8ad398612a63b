"""The yardstick for the service: a bare FastAPI WebSocket echo, on the same stack with compression off."""

import sys
from contextlib import suppress

import uvicorn
from fastapi import FastAPI, WebSocket, WebSocketDisconnect

app = FastAPI()


@app.websocket("/v1/filters/{name}/stream")
async def echo(socket: WebSocket):
    await socket.accept()
    with suppress(WebSocketDisconnect):
        while True:
            await socket.send_bytes(await socket.receive_bytes())


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[-1]), ws="websockets-sansio", ws_per_message_deflate=False, log_level="warning")
