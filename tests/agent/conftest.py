from support.agent import agent_fixture, each_agent_fixture  # noqa: F401
