"""Real PostgreSQL, Redis, RabbitMQ and SeaweedFS on loopback.

    python -m harness.servers COMMAND...

starts them, runs COMMAND with TIDEMILL_TEST_SERVERS naming their folder, and stops them.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

VARIABLE = "TIDEMILL_TEST_SERVERS"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
BUCKET = "tidemill"
_PORTS = "postgres redis amqp erlang epmd s3 s3_grpc master master_grpc volume volume_grpc filer filer_grpc"


def free_ports(count):
    """Below the range that clients draw from, so that a restarted server finds its port free."""
    found = []
    for port in range(20000 + os.getpid() % 100 * 100, 32768):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            found.append(port)
        if len(found) == count:
            return found
    raise RuntimeError("no free ports")


def until(condition, seconds=60, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{what} did not hold within {seconds} s")
        time.sleep(0.03)
    return value


def answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def _program(name, *patterns):
    found = sorted(path for pattern in patterns for path in Path("/").glob(pattern))
    return str(found[-1]) if found else shutil.which(name) or sys.exit(f"{name} is not installed")


class Servers:
    """Any process can attach to the folder, and stop or start one of them."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.ports = json.loads((self.folder / "ports.json").read_text())
        self.s3_settings = AWS_KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3']}"}
        # PostgreSQL refuses to run as root.
        self._postgres_user = "postgres" if os.geteuid() == 0 else None

    def postgres_url(self, database="postgres"):
        return f"postgresql://tidemill@127.0.0.1:{self.ports['postgres']}/{database}"

    def broker_url(self, name):
        if name == "redis":
            # So that test runs side by side do not take each other's messages.
            return f"redis://127.0.0.1:{self.ports['redis']}/{os.getpid() % 16}"
        return f"amqp://guest:guest@127.0.0.1:{self.ports['amqp']}//"

    def sql(self, statement):
        import psycopg

        with psycopg.connect(self.postgres_url(), autocommit=True) as connection:
            connection.execute(statement)

    def rabbitmqctl(self, *arguments):
        _, environment, _ = self._amqp()
        program = _program("rabbitmqctl", "usr/lib/rabbitmq/bin/rabbitmqctl")
        subprocess.run([program, *arguments], env=os.environ | environment, check=True, capture_output=True)

    def s3(self):
        import boto3

        return boto3.client(
            "s3",
            endpoint_url=self.s3_settings["AWS_ENDPOINT_URL"],
            **{
                name.lower().replace("aws_default_region", "region_name"): key
                for name, key in AWS_KEYS.items()
            },
        )

    def launch(self, name):
        command, environment, user = getattr(self, f"_{name}")()
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                command,
                env=os.environ | environment,
                user=user,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.folder / f"{name}.pid").write_text(str(process.pid))

    def await_ready(self, name):
        probes = {
            "postgres": lambda: self.sql("SELECT 1"),
            "s3": lambda: self.s3().put_object(Bucket=BUCKET, Key="ready", Body=b"."),
        }

        def is_ready():
            with suppress(Exception):
                return answers(self.ports[name]) and (probes.get(name, bool)() or True)

        until(is_ready, 120, f"{name} being ready (see {self.folder / name}.log)")

    def kill(self, name):
        """As a power cut would."""
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            leader = psutil.Process(int((self.folder / f"{name}.pid").read_text()))
            leader.suspend()
            family = [leader, *leader.children(recursive=True)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            until(lambda: not any(map(is_running, family)))
            with suppress(ChildProcessError):
                os.waitpid(leader.pid, os.WNOHANG)
        (self.folder / f"{name}.pid").unlink(missing_ok=True)

    def restart(self, name, pause=0.0):
        self.kill(name)
        time.sleep(pause)
        self.launch(name)
        self.await_ready(name)

    def _postgres(self):
        data = self.folder / "postgres"
        initdb = Path(_program("initdb", "usr/lib/postgresql/*/bin/initdb"))
        if not data.exists():
            data.mkdir()
            if self._postgres_user:
                shutil.chown(data, self._postgres_user)
            command = [initdb, "-D", data, "-U", "tidemill", "-A", "trust", "-E", "UTF8", "--no-sync"]
            subprocess.run(command, user=self._postgres_user, cwd=data, check=True, capture_output=True)
        # The killed server may linger as a zombie, which its lock file would take for a live one.
        (data / "postmaster.pid").unlink(missing_ok=True)
        options = ["-p", str(self.ports["postgres"]), "-h", "127.0.0.1", "-k", ""]
        return [initdb.with_name("postgres"), "-D", data, *options], {}, self._postgres_user

    def _redis(self):
        options = ["--port", str(self.ports["redis"]), "--bind", "127.0.0.1", "--save", ""]
        return [_program("redis-server"), *options], {}, None

    def _epmd(self):
        return [_program("epmd"), "-address", "127.0.0.1", "-port", str(self.ports["epmd"])], {}, None

    def _amqp(self):
        data = self.folder / "rabbitmq"
        data.mkdir(exist_ok=True)
        environment = {
            "HOME": str(data),
            "ERL_EPMD_PORT": str(self.ports["epmd"]),
            "RABBITMQ_NODENAME": "tidemill@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.ports["amqp"]),
            "RABBITMQ_DIST_PORT": str(self.ports["erlang"]),
            "RABBITMQ_MNESIA_BASE": str(data / "mnesia"),
            "RABBITMQ_LOG_BASE": str(data / "log"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(data / "plugins"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        }
        return [_program("rabbitmq-server", "usr/lib/rabbitmq/bin/rabbitmq-server")], environment, None

    def _s3(self):
        data = self.folder / "seaweedfs"
        data.mkdir(exist_ok=True)
        options = [f"-dir={data}", "-ip=127.0.0.1", "-s3", "-s3.port.iceberg=0", "-master.telemetry=false"]
        options += ["-master.volumeSizeLimitMB=512", "-volume.max=64"]
        for part in ("s3", "master", "volume", "filer"):
            options += [f"-{part}.port={self.ports[part]}", f"-{part}.port.grpc={self.ports[f'{part}_grpc']}"]
        return [_program("weed"), "server", *options], AWS_KEYS, None


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def running():
    names = ["epmd", "s3", "amqp", "postgres", "redis"]
    with tempfile.TemporaryDirectory(prefix="tidemill-servers-") as folder:
        os.chmod(folder, 0o755)
        ports = dict(zip(_PORTS.split(), free_ports(len(_PORTS.split())), strict=True))
        Path(folder, "ports.json").write_text(json.dumps(ports))
        servers = Servers(folder)
        try:
            for name in names:
                servers.launch(name)
            until(lambda: answers(ports["s3"]), 120, "S3 listening")
            servers.s3().create_bucket(Bucket=BUCKET)
            for name in names:
                servers.await_ready(name)
            yield servers
        finally:
            for name in reversed(names):
                servers.kill(name)


def attached():
    return Servers(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with running() as started:
        status = subprocess.call(sys.argv[1:], env=os.environ | {VARIABLE: str(started.folder)})
    sys.exit(status)
