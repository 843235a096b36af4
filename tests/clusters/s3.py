"""An S3 server on loopback, which can be told to fail. Run as a program, this file is that server."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUCKET = "bucket"
CLONE_NEWNET = 0x40000000


class S3:
    def __init__(self, folder, host_pid=None):
        """With `host_pid` it listens on the loopback of that process's network."""
        import boto3

        self._fault, enter = folder / "s3-fault", ["nsenter", "--net", f"--target={host_pid}"] * bool(host_pid)
        command = [*enter, sys.executable, "-P", __file__, self._fault]
        self._server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        endpoint = f"http://127.0.0.1:{int(self._server.stdout.readline())}"
        self.variables = {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1"}
        self.variables |= {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
        self._client = boto3.client("s3", endpoint_url=endpoint, **keys)
        self._thread = ThreadPoolExecutor(1, initializer=_enter_network if host_pid else bool, initargs=(host_pid,))
        self._ask("create_bucket")

    def put(self, path, key, **more):
        self._ask("put_object", Key=key, Body=path.read_bytes(), **more)
        return f"s3://{BUCKET}/{key}"

    def download(self, prefix, folder):
        for entry in self._ask("list_objects_v2", Prefix=f"{prefix}/").get("Contents", []):
            path = folder / Path(entry["Key"]).relative_to(prefix)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._ask("get_object", Key=entry["Key"])["Body"].read())
        return folder

    def fail(self, *faults):
        """One for each of the next transfers of data: cut, busy, or deny, which lasts."""
        self._fault.write_text(" ".join(faults))

    def faults_left(self):
        return self._fault.read_text().split()

    def close(self):
        self._server.kill()
        self._server.communicate()

    def _ask(self, method, **arguments):
        return self._thread.submit(lambda: getattr(self._client, method)(Bucket=BUCKET, **arguments)).result()


def _enter_network(pid):
    assert ctypes.CDLL(None).setns(os.open(f"/proc/{pid}/ns/net", os.O_RDONLY), CLONE_NEWNET) == 0


def _serve(faults):
    import socket

    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)

    def application(request, respond):
        is_data = "HTTP_RANGE" in request or request["REQUEST_METHOD"] == "PUT"
        fault, *rest = (faults.read_text().split() if faults.exists() and is_data else []) or [""]
        if fault in ("cut", "busy"):
            faults.write_text(" ".join(rest))
        if fault in ("busy", "deny"):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            status, code = ("503 Slow Down", "SlowDown") if fault == "busy" else ("403 Forbidden", "AccessDenied")
            respond(status, [("Content-Type", "application/xml")])
            yield f"<Error><Code>{code}</Code><Message>Injected</Message></Error>".encode()
            return
        body = b"".join(moto(request, respond))
        if fault == "cut" and body:
            yield body[: len(body) // 2]
        if fault == "cut":
            request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        yield body

    server = make_server("127.0.0.1", 0, application, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
