"""An OpenAI-compatible endpoint on loopback that answers from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from alphaops.bench import scripted


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return 200, json.dumps(
        {"model": "served-1", "choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 200}}
    )


def answer(repetition):
    """The stand-in's answers in a model's usual wrapping: 1 and 3 are right, 2 and 4 wrong, and 5 cannot run."""
    text = json.loads(scripted.completion("pair-bid.L1", repetition))["choices"][0]["message"]["content"]
    return completion(f"Here is the strategy:\n```json\n{text}\n```\nGood luck!")


class ModelServer(ThreadingHTTPServer):
    """`replies` holds pairs of status and body. The last one is given for ever."""

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests = list(replies), []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(request | {"path": self.path, "authorization": self.headers["Authorization"]})
            replies = self.server.replies
            status, body = replies.pop(0) if len(replies) > 1 else replies[0]
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body.encode())))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
