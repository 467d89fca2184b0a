"""Hooks for .ci/schemathesis: keep generated URLs on loopback, and steer requests to things that exist."""

import os
import zlib

import requests
import schemathesis

CLOSED = os.environ["CLOSED_URL"]
WORKSPACE = "/workspaces/existing"


def call(method, path, body=None):
    response = requests.request(
        method,
        os.environ["HOOKLOG_SERVER"] + "/v1" + path,
        json=body,
        headers={"Authorization": "Bearer " + os.environ["HOOKLOG_TOKEN"]},
        timeout=60,
    )
    response.raise_for_status()
    return response.json()


def endpoint(scope, event_id):
    """Makes an endpoint with a delivery and a replay, and returns their path parameters."""
    made = call("POST", scope + "/webhooks", {"kind": "siem", "url": CLOSED})
    path = f"{scope}/webhooks/{made['id']}"
    call("POST", WORKSPACE + "/events", {"type": "link.created", "id": event_id, "data": {"id": 1}})
    return {
        "id": str(made["id"]),
        "event_id": event_id,
        "delivery_id": call("GET", path + "/deliveries")["deliveries"][0]["id"],
        "replay_id": str(call("POST", path + "/replays", {"since": "2026-01-01T00:00:00Z"})["id"]),
    }


call("POST", "/workspaces", {"key": "existing", "name": "Existing"})
IN_WORKSPACE = {"workspace_id": "existing", **endpoint(WORKSPACE, "first")}
ACROSS = endpoint("", "second")


def on_loopback(url):
    return CLOSED + "/" + url if isinstance(url, str) else CLOSED


def pin_urls(body):
    # Always set, since some providers have a default host.
    body["url"] = on_loopback(body.get("url"))
    if isinstance(body.get("oauth2"), dict):
        body["oauth2"]["token_url"] = on_loopback(body["oauth2"].get("token_url"))


def steer(case):
    """Sends four requests in five to what exists, but never deletes it."""
    path = case.operation.path
    if zlib.crc32(repr((case.path_parameters, case.query, case.body)).encode()) % 5 == 0:
        return
    known = IN_WORKSPACE if "{workspace_id}" in path else ACROSS
    for name in case.path_parameters or {}:
        if name in known and not (case.method.upper() == "DELETE" and path.endswith("{" + name + "}")):
            case.path_parameters[name] = known[name]


@schemathesis.hook
def before_call(ctx, case, kwargs):
    if case.operation.path.endswith(("/webhooks", "/webhooks/{id}")) and isinstance(case.body, dict):
        pin_urls(case.body)
    if case.query and "wait" in case.query:
        case.query["wait"] = "0"
    steer(case)
