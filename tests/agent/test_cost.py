from decimal import Decimal

from bide.agent.cost import cost
from bide.core.journal import Compacted, Replied, Said, Usage


def reply(model, **usage):
    return Replied(message={"model_name": model}, usage=Usage(**usage))


def test_each_request_is_priced_by_the_model_that_answered_it():
    entries = [
        Said("go"),
        reply("claude-sonnet-4-5", input=100_000, output=1000, cached=50_000),  # $3, $0.30 cached, $15 out, a million
        Compacted("summary", 2, usage=Usage(input=1000)),
        reply("homemade", input=5000),
    ]
    assert cost(entries, "openai-chat:homemade") == (3, Decimal("0.183"), {"homemade"})
