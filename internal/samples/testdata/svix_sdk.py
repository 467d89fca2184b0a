"""Calls every operation of the open-source Svix server through the svix package.

Usage: svix_sdk.py SERVER_URL TOKEN
"""

import json
import queue
import sys
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from svix import api
from svix.api import Svix, SvixOptions
from svix.api.errors.http_error import HttpError
from svix.api.errors.http_validation_error import HTTPValidationError
from svix.api.message import message_in_raw
from svix.webhooks import Webhook

TIMEOUT_SECONDS = 60
requests: queue.Queue[tuple[dict[str, str], bytes]] = queue.Queue()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"reply")
        requests.put(({name.lower(): value for name, value in self.headers.items()}, body))


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def get_error(call: Callable[[], object]) -> HttpError | HTTPValidationError:
    try:
        call()
    except (HttpError, HTTPValidationError) as error:
        return error
    raise AssertionError("the call succeeded")


def check_event_types(svix: Svix) -> None:
    schemas = {"1": {"type": "object", "examples": [{"total": 5}]}}
    created = svix.event_type.create(api.EventTypeIn(name="invoice.paid", description="Paid", schemas=schemas))
    assert svix.event_type.get("invoice.paid") == created and created.schemas == schemas
    assert get_error(lambda: svix.event_type.create(api.EventTypeIn(name="invoice.paid", description=""))).status_code == 409
    svix.event_type.upsert("invoice.voided", api.EventTypeUpsertIn(description="Voided"))
    assert svix.event_type.patch("invoice.voided", api.EventTypePatch(deprecated=True)).description == "Voided"
    svix.event_type.delete("invoice.voided")
    assert [t.name for t in svix.event_type.list().data] == ["invoice.paid"]
    assert svix.event_type.get("invoice.voided").archived


def check_applications(svix: Svix) -> None:
    app = svix.application.create(api.ApplicationIn(name="Acme", uid="acme", metadata={"tier": "gold"}))
    assert svix.application.get("acme") == svix.application.get(app.id) == app
    assert svix.application.get_or_create(api.ApplicationIn(name="Other", uid="acme")) == app
    other = svix.application.upsert("42", api.ApplicationIn(name="Globex", uid="42"))
    assert svix.application.patch("42", api.ApplicationPatch(name="Globex Inc")).uid == "42"
    first = svix.application.list(api.ApplicationListOptions(limit=1))
    second = svix.application.list(api.ApplicationListOptions(iterator=first.iterator))
    assert [a.id for a in first.data + second.data] == [app.id, other.id] and not first.done and second.done
    svix.application.delete("42")
    assert get_error(lambda: svix.application.get("42")).code == "not_found"


def check_endpoints(svix: Svix, url: str) -> None:
    endpoint = svix.endpoint.create("acme", api.EndpointIn(url=url, uid="billing", event_types=["invoice.paid"], channels=["eu"]))
    assert svix.endpoint.get("acme", "billing") == endpoint and svix.endpoint.list("acme").data == [endpoint]
    assert svix.endpoint.patch("acme", endpoint.id, api.EndpointPatch(description="Billing")).channels == ["eu"]
    assert svix.endpoint.upsert("acme", "spare", api.EndpointUpsertIn(url=url, uid="spare", throttle_rate=5)).event_types is None
    svix.endpoint.delete("acme", "spare")
    invalid = get_error(lambda: svix.endpoint.create("acme", api.EndpointIn(url=url, event_types=["no.such"])))
    assert invalid.detail[0].loc == ["body", "eventTypes"]
    svix.endpoint.set_headers("acme", "billing", api.EndpointHeadersIn(headers={"Authorization": "Bearer x", "X-Old": "1"}))
    svix.endpoint.patch_headers("acme", "billing", api.EndpointHeadersPatchIn(headers={"X-New": "2"}, delete_headers=["X-Old"]))
    headers = svix.endpoint.get_headers("acme", "billing")
    assert headers.headers == {"X-New": "2"} and list(headers.sensitive) == ["Authorization"]


def check_messages(svix: Svix) -> None:
    old_verifier = Webhook(svix.endpoint.get_secret("acme", "billing").key)
    verifier = Webhook(svix.endpoint.rotate_secret("acme", "billing", api.EndpointSecretRotateIn()).key)
    payload = {"total": 9007199254740993, "name": "Zoë"}
    message_in = api.MessageIn(event_type="invoice.paid", event_id="inv-1", channels=["eu"], payload=payload)
    message = svix.message.create("acme", message_in)
    headers, body = requests.get(timeout=TIMEOUT_SECONDS)
    verifier.verify(body, headers)
    old_verifier.verify(body, headers)
    assert json.loads(body) == payload and headers["svix-id"] == message.id and headers["authorization"] == "Bearer x"
    assert get_error(lambda: svix.message.create("acme", message_in)).status_code == 409
    assert svix.message.get("acme", "inv-1", api.MessageGetOptions(with_content=True)).payload == payload
    assert [m.id for m in svix.message.list("acme", api.MessageListOptions(channel="eu", event_types=["invoice.paid"])).data] == [message.id]

    wait_until(lambda: svix.message_attempt.list_by_msg("acme", message.id).data)
    svix.message_attempt.resend("acme", message.id, "billing")
    assert requests.get(timeout=TIMEOUT_SECONDS)[0]["svix-id"] == message.id
    wait_until(lambda: svix.endpoint.get_stats("acme", "billing").success == 2)
    resent, first = svix.message_attempt.list_by_endpoint("acme", "billing").data
    assert (resent.trigger_type, first.trigger_type, first.status) == (1, 0, api.MessageStatus.SUCCESS)
    assert [m.id for m in svix.message_attempt.list_attempted_messages("acme", "billing").data] == [message.id]
    assert [e.uid for e in svix.message_attempt.list_attempted_destinations("acme", message.id).data] == ["billing"]
    svix.message_attempt.expunge_content("acme", message.id, first.id)
    assert [svix.message_attempt.get("acme", message.id, a.id).response for a in (first, resent)] == ["EXPUNGED", "reply"]
    assert svix.endpoint.recover("acme", "billing", api.RecoverIn(since=datetime.now(UTC) - timedelta(hours=1))).status == "running"

    example = svix.endpoint.send_example("acme", "billing", api.EventExampleIn(event_type="invoice.paid"))
    headers, body = requests.get(timeout=TIMEOUT_SECONDS)
    assert headers["svix-id"] == example.id and json.loads(body) == {"total": 5}
    raw_in = message_in_raw("invoice.paid", "<paid/>\n")
    raw_in.channels = ["eu"]
    raw = svix.message.create("acme", raw_in)
    assert requests.get(timeout=TIMEOUT_SECONDS)[1] == b"<paid/>\n"

    svix.message.expunge_content("acme", raw.id)
    expunged = svix.message.bulk_expunge_content("acme", api.BulkExpungeContentsIn(ids=["inv-1", raw.id]))
    assert expunged.results == {"inv-1": "expunged", raw.id: "not-found"}


def check_portal_access(svix: Svix, options: SvixOptions) -> None:
    customer = Svix(svix.authentication.app_portal_access("acme", api.AppPortalAccessIn()).token, options)
    assert customer.endpoint.get("acme", "billing").description == "Billing"
    assert get_error(lambda: customer.endpoint.get_secret("acme", "billing")).status_code == 403
    customer.authentication.logout()
    assert get_error(lambda: customer.endpoint.list("acme")).status_code == 401


def main() -> None:
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    options = SvixOptions(server_url=sys.argv[1])
    svix = Svix(sys.argv[2], options)
    svix.health.get()
    check_event_types(svix)
    check_applications(svix)
    check_endpoints(svix, f"http://127.0.0.1:{receiver.server_port}/hook")
    check_messages(svix)
    check_portal_access(svix, options)


if __name__ == "__main__":
    main()
