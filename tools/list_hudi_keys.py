"""Print every `hoodie.*` option key that the given Hudi bundles declare.

python tools/list_hudi_keys.py hudi-spark3.5-bundle_*.jar > crates/hoodoo/src/options/hudi_keys.txt
"""

import re
import sys
import zipfile
from collections.abc import Iterator

# A string in a class file's constant pool: tag 1, a two-byte length, the text.
CONSTANT = re.compile(rb"\x01\x00(.)(?=(hoodie\.[\w.\-]+))", re.DOTALL)


def keys_in(jar: str) -> Iterator[str]:
    with zipfile.ZipFile(jar) as bundle:
        for name in bundle.namelist():
            if not (name.startswith("org/apache/hudi/") and name.endswith(".class")):
                continue
            code = bundle.read(name)
            if b"config/ConfigProperty" not in code:
                continue
            for length, text in CONSTANT.findall(code):
                key = text[: length[0]]
                if len(key) == length[0] and not key.endswith(b"."):
                    yield key.decode()


if __name__ == "__main__":
    print("\n".join(sorted({key for jar in sys.argv[1:] for key in keys_in(jar)})))
