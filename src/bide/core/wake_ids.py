"""The ids of wakes. Each derives from its cause, so it is the same however often the wake is written or sent."""

import hashlib
import os
import re

_WITHDRAWABLE = re.compile(r"exec-\w+-(exit|input\d+)|(job|park)-[0-9a-f]{16}-\d+")


def park(job_id: str) -> str:
    return f"park-{job_id}"


def repeat(job_id: str, number: int) -> str:
    return f"park-{job_id}-{number}"


def notes(job_id: str) -> str:
    """The notes of a park that was cancelled."""
    return f"notes-{job_id}"


def session_exit(session_id: str) -> str:
    return f"exec-{session_id}-exit"


def session_input(session_id: str, question: int) -> str:
    return f"exec-{session_id}-input{question}"


def job(job_id: str, cause: int | str = "") -> str:
    """`cause` is a run's number, or a word for a mishap. Without one, this is the prefix of them all."""
    return f"job-{job_id}-{cause}"


def agent_stopped(conversation_id: str, length: int, attempts: int) -> str:
    return f"agent-{conversation_id}-{length}-{attempts}"


def agent(conversation_id: str, cause: str) -> str:
    """For the owner that started the conversation."""
    return f"agent-{conversation_id}-{cause}"


def notification(cause: str, owner: str) -> str:
    """`owner` stands for the address."""
    return f"{owner.replace(':', '-')}-{cause}"


def stuck(owner: str, day: int) -> str:
    """The cause of a notification that this owner's wakes cannot be delivered."""
    return f"stuck-{hashlib.sha256(ascii(owner).encode()).hexdigest()[:16]}-{day}"


def store_damaged() -> str:
    return f"store-{os.urandom(6).hex()}"


def is_withdrawable(wake_id: str) -> bool:
    """Whether such a wake can go while a reader has it: its news came another way, or newer ones pushed it out."""
    return bool(_WITHDRAWABLE.fullmatch(wake_id))
