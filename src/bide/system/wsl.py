"""WSL stops a distribution soon after its last terminal closes, whatever services it has."""

import os
from contextlib import suppress

WARNING = "WSL stops about 20 s after its last terminal closes. Commands end then, and parks wait for its next start."
ADVICE = (
    r"Keep a terminal open, or put instanceIdleTimeout=-1 under [general] in %UserProfile%\.wslconfig, "
    "and run `wsl --update` and `wsl --shutdown`."
)


def stops_when_idle(settings: str = "/mnt/?/Users/*/.wslconfig") -> bool:
    if not os.environ.get("WSL_DISTRO_NAME"):
        return False
    import configparser
    import glob

    for path in glob.glob(settings):
        parser = configparser.ConfigParser(strict=False, interpolation=None, inline_comment_prefixes="#")
        with suppress(configparser.Error, ValueError):
            parser.read(path, "utf-8-sig")
            if parser.getint("general", "instanceIdleTimeout") < 0:
                return False
    return True
