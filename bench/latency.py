"""Clusters the benchmark table on MinIO, with and without a delay added to every request."""

import argparse
import os
import statistics
import subprocess
import time

from bench.cases import UNSORTED
from bench.data import workload
from bench.shapes import LINEITEM
from harness import CORES
from harness.binary import hoodoo_binary
from harness.proxy import Forward, Request, Response, proxy
from harness.servers import BUCKET, S3, minio

NAME = "lineitem"
FLAGS = {"unsorted": [], "sorted": ["--sort-by", ",".join(LINEITEM.sort_by)]}


def time_clustering(s3: S3, endpoint: str, flags: list[str]) -> float:
    environment = s3.environment | {"AWS_ENDPOINT_URL": endpoint}
    command = [str(hoodoo_binary()), "cluster", s3.url(NAME), *flags]
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def time_with_delay(s3: S3, delay: float, flags: list[str]) -> tuple[float, int]:
    """Gives the seconds and the number of requests."""
    targets = []

    def delayed(request: Request, forward: Forward) -> Response:
        targets.append(request.target)
        time.sleep(delay)
        return forward(request)

    with proxy(s3.endpoint, delayed) as endpoint:
        return time_clustering(s3, endpoint, flags), len(targets)


def undo(s3: S3, original: set[str]) -> None:
    """A clustering only adds files."""
    added = set(s3.files(NAME)) - original
    assert any(path.endswith(".replacecommit") for path in added), "nothing was clustered"
    for path in added:
        s3.client.delete_object(Bucket=BUCKET, Key=f"{NAME}/{path}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="harness/python -m bench.latency", description=__doc__)
    parser.add_argument("--case", nargs="+", choices=list(FLAGS), default=list(FLAGS))
    parser.add_argument("--delay-ms", type=float, default=30, help="added to each request (30)")
    parser.add_argument("--scale", type=float, default=1, help="TPC-H scale factor (1)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each kind (3)")
    arguments = parser.parse_args()
    table = workload(LINEITEM.scaled(arguments.scale), UNSORTED).table
    assert table
    hoodoo_binary()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])

    print(f"| Case | Requests | Direct | Proxy | Proxy, +{arguments.delay_ms:g} ms | To direct |")
    print("|---|--:|--:|--:|--:|--:|")
    with minio() as s3:
        s3.upload(table, NAME)
        original = set(s3.files(NAME))
        for case in arguments.case:
            times: list[list[float]] = [[], [], []]
            for _ in range(arguments.runs):
                times[0].append(time_clustering(s3, s3.endpoint, FLAGS[case]))
                undo(s3, original)
                for measured, delay in zip(times[1:], (0, arguments.delay_ms / 1000), strict=True):
                    seconds, requests = time_with_delay(s3, delay, FLAGS[case])
                    measured.append(seconds)
                    undo(s3, original)
            direct, relayed, slow = map(statistics.median, times)
            cells = f"{direct:.2f} s | {relayed:.2f} s | {slow:.2f} s | {slow / direct:.2f}x"
            print(f"| {case} | {requests} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
