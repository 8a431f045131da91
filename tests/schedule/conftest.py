from support.virtual import world_fixture  # noqa: F401
from support.web import web_fixture  # noqa: F401
