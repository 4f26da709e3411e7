"""Object stores and lock services for tests: on loopback, with dummy keys, installed on demand."""

import base64
import email.utils
import hmac
import http.client
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import boto3
import botocore.config
import pyspark

from harness.cache import cached, maven_jar

HOST = "127.0.0.1"
BUCKET = "lake"
REGION = "us-east-1"
ACCESS_KEY = "dummy-access-key"
SECRET_KEY = "dummy-secret-key"
AZURE_ACCOUNT = "dummy"
AZURE_KEY = base64.b64encode(SECRET_KEY.encode()).decode()

MINIO_RELEASE = "2025.01.20.14.49.07"
# The last release that runs on Node.js 20.
AZURITE_RELEASE = "3.35.0"
LOCK_PACKAGE = "org.apache.hudi.client.transaction.lock"
START_SECONDS = 120


def aws_client(service: str, endpoint: str) -> Any:
    config = botocore.config.Config(proxies={}, retries={"max_attempts": 10, "mode": "standard"})
    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    return boto3.client(service, REGION, endpoint_url=endpoint, config=config, **keys)


@dataclass(frozen=True)
class S3:
    """A server with one bucket."""

    endpoint: str

    def url(self, name: str) -> str:
        return f"s3a://{BUCKET}/{name}"

    @property
    def options(self) -> dict[str, str]:
        return {
            "aws_endpoint_url": self.endpoint,
            "aws_region": REGION,
            "aws_access_key_id": ACCESS_KEY,
            "aws_secret_access_key": SECRET_KEY,
        }

    @property
    def environment(self) -> dict[str, str]:
        variables = {key.upper(): value for key, value in self.options.items()}
        return variables | {"AWS_EC2_METADATA_DISABLED": "true"}

    @cached_property
    def client(self) -> Any:
        return aws_client("s3", self.endpoint)

    def files(self, name: str) -> list[str]:
        """The paths below a folder, without Hadoop's stand-ins for folders."""
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=f"{name}/"
        )
        keys = (entry["Key"] for page in pages for entry in page.get("Contents", []))
        return [key.removeprefix(f"{name}/") for key in keys if not key.endswith("/")]

    def get(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read())

    def put(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def upload(self, folder: Path, name: str) -> str:
        def send(file: Path) -> None:
            self.put(f"{name}/{file.relative_to(folder)}", file.read_bytes())

        files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".crc")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(send, files))
        return self.url(name)

    def download(self, name: str, folder: Path) -> Path:
        for path in self.files(name):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(self.get(f"{name}/{path}"))
        return folder

    def spark_jars(self) -> list[Path]:
        return [
            maven_jar("org.apache.hadoop", "hadoop-aws", "3.3.4"),
            maven_jar("com.amazonaws", "aws-java-sdk-bundle", "1.12.262"),
        ]

    def spark_settings(self) -> dict[str, str]:
        settings = {
            "endpoint": self.endpoint,
            "endpoint.region": REGION,
            "access.key": ACCESS_KEY,
            "secret.key": SECRET_KEY,
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "path.style.access": "true",
            "fast.upload.buffer": "array",
            # Hudi 1.2.0 exhausts the usual 96 while it reads a metadata table of many logs.
            "connection.maximum": "5000",
        }
        return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}


@contextmanager
def minio() -> Iterator[S3]:
    def install(folder: Path) -> None:
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder / "env")]
        package = f"minio-server={MINIO_RELEASE}"
        subprocess.run([*create, "--override-channels", "-c", "conda-forge", package], check=True)
        shutil.copy(folder / "env/bin/minio", folder)
        shutil.rmtree(folder / "env")

    program = cached(f"servers/minio-{MINIO_RELEASE}", install) / "minio"
    port = free_port()
    environment = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        # Or the limit would follow from the free memory, and turn requests away on a busy machine.
        "MINIO_API_REQUESTS_MAX": "1000",
    }
    with _serve([str(program), "server", "data", "--address", f"{HOST}:{port}"], port, environment):
        server = S3(f"http://{HOST}:{port}")
        server.client.create_bucket(Bucket=BUCKET)
        yield server


@dataclass(frozen=True)
class Azure:
    """A server with one container."""

    endpoint: str

    def url(self, name: str) -> str:
        return f"abfss://{BUCKET}@{AZURE_ACCOUNT}.dfs.core.windows.net/{name}"

    @property
    def options(self) -> dict[str, str]:
        return {"azure_storage_endpoint": self.endpoint, "azure_storage_account_key": AZURE_KEY}


@contextmanager
def azurite() -> Iterator[Azure]:
    def install(folder: Path) -> None:
        quiet = ["--silent", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"]
        package = f"azurite@{AZURITE_RELEASE}"
        subprocess.run(["npm", "install", "--prefix", str(folder), *quiet, package], check=True)

    package = cached(f"servers/azurite-{AZURITE_RELEASE}", install) / "node_modules/azurite"
    port = free_port()
    command = ["node", str(package / "dist/src/blob/main.js"), "--silent", "--disableTelemetry"]
    command += ["--blobHost", HOST, "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck"]
    with _serve(command, port, {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}):
        _create_container(port)
        yield Azure(f"http://{HOST}:{port}/{AZURE_ACCOUNT}")


def _create_container(port: int) -> None:
    path = f"/{AZURE_ACCOUNT}/{BUCKET}"
    headers = {"x-ms-date": email.utils.formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    lines = [f"{name}:{value}" for name, value in headers.items()]
    signed = "\n".join(["PUT", *[""] * 11, *lines, f"/{AZURE_ACCOUNT}{path}", "restype:container"])
    signature = base64.b64encode(hmac.digest(SECRET_KEY.encode(), signed.encode(), "sha256"))
    headers["Authorization"] = f"SharedKey {AZURE_ACCOUNT}:{signature.decode()}"
    connection = http.client.HTTPConnection(HOST, port, timeout=START_SECONDS)
    connection.request("PUT", f"{path}?restype=container", headers=headers)
    response = connection.getresponse()
    assert response.status == http.client.CREATED, response.read()
    connection.close()


@dataclass(frozen=True)
class ZooKeeper:
    address: str

    def lock_options(self, key: str) -> dict[str, str]:
        return {
            "hoodie.write.lock.provider": f"{LOCK_PACKAGE}.ZookeeperBasedLockProvider",
            "hoodie.write.lock.zookeeper.url": self.address,
            "hoodie.write.lock.zookeeper.port": self.address.partition(":")[2],
            "hoodie.write.lock.zookeeper.base_path": "/hudi/locks",
            "hoodie.write.lock.zookeeper.lock_key": key,
        }


@contextmanager
def zookeeper() -> Iterator[ZooKeeper]:
    """The server whose jar comes with PySpark."""
    port = free_port()
    settings = {
        "clientPortAddress": HOST,
        "clientPort": port,
        "dataDir": "data",
        "tickTime": 500,
        "maxSessionTimeout": 60_000,
        "maxClientCnxns": 0,
        "admin.enableServer": "false",
        "forceSync": "no",
    }
    with tempfile.NamedTemporaryFile("w", suffix=".cfg") as config:
        config.writelines(f"{key}={value}\n" for key, value in settings.items())
        config.flush()
        command = ["java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        command += ["-Dzookeeper.jmx.log4j.disable=true"]
        command += ["-cp", f"{Path(pyspark.__file__).parent}/jars/*"]
        with _serve(
            [*command, "org.apache.zookeeper.server.ZooKeeperServerMain", config.name], port
        ):
            yield ZooKeeper(f"{HOST}:{port}")


@dataclass(frozen=True)
class DynamoDb:
    endpoint: str

    def lock_options(self, key: str) -> dict[str, str]:
        provider = "org.apache.hudi.aws.transaction.lock.DynamoDBBasedLockProvider"
        return {
            "hoodie.write.lock.provider": provider,
            "hoodie.write.lock.dynamodb.endpoint_url": self.endpoint,
            "hoodie.write.lock.dynamodb.region": REGION,
            "hoodie.write.lock.dynamodb.table": "locks",
            "hoodie.write.lock.dynamodb.partition_key": key,
            "hoodie.aws.access.key": ACCESS_KEY,
            "hoodie.aws.secret.key": SECRET_KEY,
        }

    @cached_property
    def client(self) -> Any:
        return aws_client("dynamodb", self.endpoint)


@contextmanager
def moto() -> Iterator[DynamoDb]:
    """It checks a condition and then writes without a lock, so racing calls prove nothing here."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", HOST, "--port", str(port)]
    with _serve(command, port, {"AWS_EC2_METADATA_DISABLED": "true"}):
        yield DynamoDb(f"http://{HOST}:{port}")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _serve(command: list[str], port: int, settings: dict[str, str] | None = None) -> Iterator[None]:
    """Starts a server with a scratch folder as its home, and waits until it takes connections."""
    with tempfile.TemporaryDirectory(prefix="hoodoo-server-") as folder:
        log = Path(folder) / "log"
        environment = {"PATH": os.environ["PATH"], "HOME": folder} | (settings or {})
        with (
            log.open("wb") as sink,
            subprocess.Popen(
                command, cwd=folder, env=environment, stdout=sink, stderr=sink
            ) as server,
        ):
            try:
                deadline = time.monotonic() + START_SECONDS
                while not _accepts(port):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
                    time.sleep(0.05)
                yield
            finally:
                server.kill()


def _accepts(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False
