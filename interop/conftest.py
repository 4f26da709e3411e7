from contextlib import ExitStack

import pytest

from harness import servers
from harness.spark import RELEASE_OF_TABLE_VERSION, hudi_on_spark

pytest.register_assert_rewrite(
    "interop.compare", "interop.hoodoo", "interop.skipping", "interop.tracked"
)

from interop import recipes  # noqa: E402
from interop.java import Java  # noqa: E402
from interop.sampling import mark_unsampled_as_long  # noqa: E402
from interop.tracked import TrackedTable  # noqa: E402

# The suite's steps are short, so the optimising compiler and a parallel collector only cost time.
JVM_FLAGS = ("-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=512m", "-XX:+UseSerialGC")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that need Spark, and orders them so that each release starts once."""
    for item in items:
        if "java" in item.fixturenames:
            item.add_marker(pytest.mark.java(version=item.callspec.params["version"]))
    mark_unsampled_as_long(items)
    items.sort(
        key=lambda item: item.callspec.params["version"] if "java" in item.fixturenames else 0
    )


def pytest_generate_tests(metafunc):
    """A test that needs Spark runs on every table version, unless it names its own."""
    named = (mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "java" in metafunc.fixturenames and not any("version" in names for names in named):
        metafunc.parametrize("version", RELEASE_OF_TABLE_VERSION)


@pytest.fixture(scope="session")
def s3():
    with servers.minio() as server:
        yield server


@pytest.fixture(scope="session")
def zk():
    with servers.zookeeper() as server:
        yield server


@pytest.fixture(scope="session")
def spark_for(request):
    """Spark can use `s3a://` if any test of the run has both the `java` and the `s3` fixture."""
    needs_s3 = any({"java", "s3"} <= set(item.fixturenames) for item in request.session.items)
    s3 = request.getfixturevalue("s3") if needs_s3 else None
    running = {}
    with ExitStack() as jvm:

        def start(version):
            if version not in running:
                jvm.close()
                running.clear()
                release = RELEASE_OF_TABLE_VERSION[version]
                running[version] = jvm.enter_context(
                    hudi_on_spark(release, "3g", *JVM_FLAGS, s3=s3)
                )
                # A high cost of opening gives each staged file its own task, and so its own files.
                running[version].conf.set("spark.sql.files.openCostInBytes", str(1 << 30))
            return running[version]

        yield start


@pytest.fixture
def java(spark_for, version, tmp_path):
    """The release of Hudi that writes table version `version`."""
    spark = spark_for(version)
    # Hudi turns this off in the session when it reads merge-on-read, and leaves it off.
    spark.conf.unset("spark.sql.parquet.enableVectorizedReader")
    return Java(spark, version, tmp_path)


@pytest.fixture
def written(java, tmp_path):
    """Gives a private copy of the table that Java makes by a recipe."""
    return lambda recipe: recipes.copy_of(recipe, java, tmp_path / "table")


@pytest.fixture
def unwritten(java, tmp_path):
    """Gives a table that either engine's first write creates, with the given Spark options."""
    return lambda options, name="sample": TrackedTable(
        java, tmp_path / name, recipes.BASE | options
    )
