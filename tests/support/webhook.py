"""Admission webhooks for a tenant's pods, served on loopback."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def injecting(cluster, tenant, role, requests):
    """Adds a container to the pods of this role, as a service mesh does."""
    sidecar = {"name": "proxy", "image": "proxy", "resources": {"requests": requests}}
    patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": sidecar}])
    encoded = base64.b64encode(patch.encode()).decode()
    answer = {"allowed": True, "patchType": "JSONPatch", "patch": encoded}
    with _webhook(cluster, tenant, {"spark-role": role}, lambda _: answer):
        yield


@contextlib.contextmanager
def conflicting(cluster, tenant, group, times):
    """Turns the first placeholders of a YuniKorn task group away, as a busy ResourceQuota does."""
    refusals = [{"allowed": False, "status": {"code": 409, "message": "conflict"}}] * times

    def answer(request):
        is_placeholder = request["name"].startswith("tg-") and group in request["name"]
        refuses = refusals and is_placeholder and not request["dryRun"]
        return refusals.pop() if refuses else {"allowed": True}

    with _webhook(cluster, tenant, {}, answer):
        yield
    assert not refusals


@contextlib.contextmanager
def _webhook(cluster, tenant, labels, answer):
    called = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            called.set()
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            review["response"] = answer(request) | {"uid": request["uid"]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

        def log_message(self, *_):
            pass

    certificate = next(cluster.sandbox.directory.rglob("tls.crt"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = {
            "url": f"https://127.0.0.1:{server.server_port}",
            "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
        }
        hook = _hook(tenant.name, labels, address)
        name = tenant.create_cluster_wide("MutatingWebhookConfiguration", "pods", webhooks=[hook])
        try:
            tenant.wait("the webhook", lambda: _try_a_pod(tenant, labels) and called.is_set())
            yield
        finally:
            tenant.client.delete("MutatingWebhookConfiguration", name)
            server.shutdown()


def _hook(namespace, labels, address):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    return {
        "name": "pods.example.com",
        "clientConfig": address,
        "rules": [rule | {"operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "objectSelector": {"matchLabels": labels},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }


def _try_a_pod(tenant, labels):
    pod = {
        "metadata": {"name": "probe", "labels": labels},
        "spec": {"containers": [{"name": "main", "image": "main"}]},
    }
    path = f"/api/v1/namespaces/{tenant.name}/pods?dryRun=All"
    return tenant.client.http.post(path, json=pod).raise_for_status()
