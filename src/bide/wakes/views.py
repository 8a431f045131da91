"""Wakes as callers see them."""

from bide.core.times import rfc3339
from bide.core.wakes import Wake
from bide.protocol.views import DeliveryView, WakeView


def wake_view(wake: Wake) -> WakeView:
    view = WakeView(
        id=wake.id, owner=wake.owner, kind=wake.kind, outcome=wake.outcome, text=wake.text, at=rfc3339(wake.at)
    )
    if wake.token is not None:
        view["token"] = wake.token
    if wake.session_id is not None:
        view["sessionId"] = wake.session_id
    if wake.job is not None:
        view["job"] = wake.job
    if wake.exit_code is not None:
        view["exitCode"] = wake.exit_code
    if wake.conversation is not None:
        view["conversation"] = wake.conversation
    if wake.approval is not None:
        view["approval"] = wake.approval
    if wake.count:
        view["repeat"], view["count"] = True, wake.count
    return view


def delivery_view(wake: Wake) -> DeliveryView:
    retry = rfc3339(wake.retry_at) if wake.state == "queued" and wake.retry_at else None
    return {"state": wake.state, "attempts": wake.attempts, "error": wake.error, "retryAt": retry}
