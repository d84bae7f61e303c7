"""The state of a daemon's connection to the API server."""

from .wait import wait_for


def wait_state(orlop, state):
    """Returns the message that goes with the state."""
    def probe():
        orlop.process.require_running()
        api = orlop.status()["api"]
        assert api["state"] == state, api
        return api["message"]

    return wait_for(f"the connection to be {state}", probe)
