"""The `hoodoo` command. It is the native one, with Spark as a further engine."""

import json
import logging
import signal
import sys

from hoodoo import _native
from hoodoo._call import Call
from hoodoo.errors import ConflictError, HoodooError, UnsupportedError, UsageError

_KINDS = {
    HoodooError: ("failed", 1),
    UsageError: ("usage", 2),
    ConflictError: ("conflict", 3),
    UnsupportedError: ("unsupported", 4),
}


def main() -> int:
    """Runs the process's command line, and returns the exit code."""
    arguments = ["hoodoo", *sys.argv[1:]]
    master = _native.spark_master(arguments)
    if master is None:
        # Python's own handler only makes a note, which native code would never read.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        return _native.main(arguments)
    try:
        _run_on_spark(arguments[1:], master)
    except HoodooError as error:
        return _report(error, "--json" in arguments)
    except KeyboardInterrupt:
        return _report(HoodooError("interrupted"), "--json" in arguments)
    return 0


def _report(error: HoodooError, as_json: bool) -> int:
    kind, exit_code = _KINDS[type(error)]
    document = {"error": {"kind": kind, "message": str(error)}}
    print(json.dumps(document) if as_json else f"error: {error}", file=sys.stderr)
    return exit_code


def _run_on_spark(arguments: list[str], master: str) -> None:
    try:
        from pyspark.sql import SparkSession

        from hoodoo import spark
    except ImportError as error:
        raise UsageError(f"--engine spark needs pyspark in this Python: {error}") from error
    logger = logging.getLogger("hoodoo")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    builder = SparkSession.Builder().appName("hoodoo")
    try:
        session = (builder.master(master) if master else builder).getOrCreate()
    except Exception as error:
        raise HoodooError(f"cannot start Spark: {spark._cause(str(error))}") from error
    with session:
        # After Spark's start, since it installs a handler of its own.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        slots = spark.slots(session)
        spark.drive(session, Call(lambda: _native.Call.command(arguments, None, slots), print))


if __name__ == "__main__":
    sys.exit(main())
