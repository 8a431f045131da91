"""What a conversation has cost, by the list prices that come with the model library."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from genai_prices import Usage, calc_price

from bide.core.journal import Compacted, Entry, Replied


class Cost(NamedTuple):
    requests: int
    dollars: Decimal
    unpriced: frozenset[str]  # the models that have no known price, and are left out of `dollars`


def cost(entries: Sequence[Entry], model: str) -> Cost:
    """Each request is priced alone, since the model may have changed and long requests can cost more."""
    requests, dollars, unpriced, name = 0, Decimal(0), set(), model.rpartition(":")[2]
    for entry in entries:
        if not isinstance(entry, Replied | Compacted):
            continue
        message = (entry.message if isinstance(entry, Replied) else None) or {}
        name = message.get("model_name") or name
        usage = Usage(
            input_tokens=entry.usage.input,
            output_tokens=entry.usage.output,
            cache_read_tokens=entry.usage.cached,
            cache_write_tokens=message.get("usage", {}).get("cache_write_tokens", 0),
        )
        requests += 1
        try:
            dollars += calc_price(usage, name).total_price
        except (LookupError, ValueError):  # the second is for counts that contradict each other
            unpriced.add(name)
    return Cost(requests, dollars, frozenset(unpriced))
