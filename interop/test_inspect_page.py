"""The page of `hoodoo inspect --html`, as headless Chromium builds it."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pyarrow as pa
import pyarrow.parquet as pq

from interop import hoodoo

# If it were taken as markup it would add an element, and if it ran it would change the title.
HOSTILE = (
    "</title></text></td><img src=x onerror=document.title=1><script>document.title=2</script>"
)
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append((self.elements[-1][0] if self.elements else None, data))


def in_chromium(file, profile):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    assert browser, "this test needs chromium on PATH"
    flags = [*QUIET.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [browser, *flags, "--dump-dom", file.as_uri()]
    return Page(
        subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    )


def test_the_page_draws_every_file_and_keeps_names_as_text(tmp_path):
    table, rows, page = tmp_path / "it's <b>", tmp_path / "rows.parquet", tmp_path / "page.html"
    for first in (0, 10, 20):
        values = {"id": [first, first + 10], "part": ["<i>"] * 2, "note": ["<u>", HOSTILE]}
        pq.write_table(pa.table(values), rows)
        flags = ["--key", "id", "--partition-by", "part", "--operation", "insert"]
        hoodoo.run("write", table, rows, *flags, "-o", f"hoodie.table.name={HOSTILE}")
    query = f"note = '{HOSTILE}'"
    hoodoo.run("inspect", table, "--columns", "id,note", "--where", query, "--html", page)

    built = in_chromium(page, tmp_path / "profile")
    tags = {tag for tag, _ in built.elements}
    assert {"svg", "table"} <= tags
    assert not tags & {"script", "img", "link", "b", "i", "u"}
    assert not any({"src", "href"} & set(attributes) for _, attributes in built.elements)
    assert {("title", HOSTILE), ("h1", HOSTILE), ("td", "<i>"), ("td", query)} <= set(built.texts)
    bars = [it for tag, it in built.elements if tag == "rect" and "x" in it]
    assert [(bar["x"], bar["width"]) for bar in bars] == [
        *((x, "280.0") for x in ("0.0", "280.0", "560.0")),
        *[("0.0", "840.0")] * 3,
    ]

    # The advice is a command that a shell runs as it stands.
    advice = next(text for _, text in built.texts if text.startswith("hoodoo cluster"))
    script = 'binary="$1"; hoodoo() { "$binary" "$@"; }; ' + advice
    subprocess.run(["sh", "-c", script, "sh", hoodoo.hoodoo_binary()], check=True, timeout=120)
    assert b"in 1 file group" in hoodoo.run("inspect", table).stdout
