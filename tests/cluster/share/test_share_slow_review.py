"""Reviews that take a while, under a webhook authorizer that the test holds up."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.shares import Offer, files, wait_files
from harness.wait import stays_true


class Authorizer(BaseHTTPRequestHandler):
    """Allows everything; but once `held` is a queue, it gets a queue for each review's verdict."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        allowed = True
        if self.server.held and review["spec"].get("resourceAttributes", {}).get("verb") == "use":
            verdict = queue.Queue()
            self.server.held.put(verdict)
            allowed = verdict.get()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"status": {"allowed": allowed}}).encode())


@pytest.fixture
def authorizer():
    with ThreadingHTTPServer(("127.0.0.1", 0), Authorizer) as server:
        server.held = None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_review_older_than_an_update_does_not_let_it_through(
        authorizer, make_control_plane, make_driver, tmp_path):
    config = tmp_path / "webhook.json"
    config.write_text(json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "hook",
        "contexts": [{"name": "hook", "context": {"cluster": "hook"}}],
        "clusters": [{"name": "hook",
                      "cluster": {"server": f"http://127.0.0.1:{authorizer.server_port}"}}]}))
    plane = make_control_plane(api_only=True, api_flags=[
        "--authorization-mode=Webhook", f"--authorization-webhook-config-file={config}",
        "--authorization-webhook-cache-authorized-ttl=1ns",
        "--authorization-webhook-cache-unauthorized-ttl=1ns"])
    driver = make_driver(plane)
    plane.admin.wait_served("SharedSecret")
    offer = Offer(plane.new_namespace(), plane.new_namespace(), {"key": "one"}, permitted=False)
    path = driver.publish(offer)

    held = authorizer.held = queue.Queue()
    offer.update({"key": "two"})
    outdated = held.get(timeout=60)
    offer.update({"key": "for others only"})
    stays_true("the old files while the update arrives", lambda: files(path) == {"key": b"one"}, 2)
    outdated.put(True)
    current = held.get(timeout=60)
    stays_true("the old files", lambda: files(path) == {"key": b"one"})
    current.put(False)
    held.get(timeout=60).put(False)  # a denial is asked for twice
    wait_files(path, {})
