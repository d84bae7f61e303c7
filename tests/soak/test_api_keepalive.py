"""The keepalive, which takes too long for `make test`."""

from harness.relay import Relay
from harness.wait import stays_true, wait_for


def test_pings_keep_a_quiet_connection_and_end_a_dead_one(make_control_plane, make_orlop, cleanup):
    plane = make_control_plane(api_only=True)
    relay = cleanup.enter_context(Relay(plane.port))
    orlop = make_orlop(kubeconfig=plane.kubeconfig(server=relay.url), config={"apply": False})

    def connected():
        return orlop.status()["api"]["state"] == "Connected"

    wait_for("the connection", connected)
    stays_true("one connection", lambda: relay.connections == 1, seconds=55)
    relay.silence()
    orlop.wait_log("the server stopped answering")
    wait_for("a second connection", lambda: relay.connections == 2 and connected())
