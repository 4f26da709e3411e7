"""What the calls return. Each class has the fields that the command prints with `--json`.

Instants are Hudi's times, such as `"20250131093000123"`. Sizes are in bytes.
"""

from hoodoo.results.history import *  # noqa: F403
from hoodoo.results.inspection import *  # noqa: F403
from hoodoo.results.running import *  # noqa: F403
from hoodoo.results.services import *  # noqa: F403
from hoodoo.results.writes import *  # noqa: F403
