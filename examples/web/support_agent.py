"""A toy support agent behind HTTP, for docs/first-suite.md. It remembers each session, and needs no package.

Run: python examples/web/support_agent.py --port 8001 [--fixed]
"""

import argparse
import json
import re
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(messages, fixed):
    """Until it is fixed, it forgets that a refund was asked for once it has asked which order."""
    wants_refund = any("refund" in message.lower() for message in (messages if fixed else messages[-1:]))
    order = re.search(r"order (\d+)", messages[-1])
    if wants_refund and order:
        call = {"name": "issue_refund", "arguments": {"order": order[1]}}
        return {"reply": "Done. The money will reach you in 5 days.", "steps": [call]}
    return {"reply": "Which order is it?" if wants_refund else "We open at nine.", "steps": []}


def make_server(port, fixed):
    sessions = defaultdict(list)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            messages = sessions[request["session"]]
            messages.append(request["message"])
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer(messages, fixed)).encode())

        def log_message(self, *arguments):
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8001)
    parser.add_argument("--fixed", action="store_true")
    options = parser.parse_args()
    make_server(options.port, options.fixed).serve_forever()
