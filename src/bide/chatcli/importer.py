"""Imports one of ChatCLI's files, a snapshot or its policy. This half runs in the client."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import msgspec

from bide.chatcli import files, history, policy, providers
from bide.chatcli.snapshot import Snapshot, from_document
from bide.core.journal import Said
from bide.core.states import Mode
from bide.core.times import rfc3339
from bide.protocol import Message, conversation_ops, policy_ops, transfer_ops
from bide.protocol.policy_ops import RuleView
from bide.protocol.transfer_ops import ProbeView, SnapshotPark
from bide.secrets.masking import MASK

R = TypeVar("R")


class Daemon(Protocol):
    def send(self, message: Message[R], /) -> R: ...


@dataclass
class Importer:
    daemon: Daemon
    model: str | None
    # Whether the user agrees to what a file wants: rules that allow, or a probe until a deadline.
    agrees_to_rules: Callable[[str, list[RuleView]], bool]
    agrees_to_probe: Callable[[str, ProbeView, str], bool]

    def _import_policy(self, path: str, document: dict[str, Any], *, trusted: bool) -> dict[str, Any]:
        """A policy file that only lay among snapshots may be a stranger's, so it cannot allow anything unasked."""
        made = policy.translate(document)
        rules = msgspec.to_builtins(made.rules)
        allowing = [rule for rule in rules if rule["decision"] == "allow"]
        if allowing and not trusted and not self.agrees_to_rules(path, allowing):
            return {"status": "declined"}
        done = self.daemon.send(policy_ops.edit(add=rules))
        view: dict[str, Any] = {
            "status": "imported" if done["added"] else "skipped",
            "kind": "policy",
            "config": done["file"],
        }
        return view | {"added": done["added"], "leftOut": made.left_out}

    def import_file(self, path: str, *, trusted: bool) -> dict[str, Any]:
        document, remarks = files.load(path)
        if policy.is_policy(document):
            return self._import_policy(path, document, trusted=trusted)
        snapshot, remarks = from_document(document, remarks)
        if resumed := snapshot.resumed():
            reason = f"ChatCLI resumed it at {rfc3339(resumed)}. To resume it again, remove its last_resume_at"
            return {"status": "skipped", "reason": reason}
        park: SnapshotPark = {
            "token": snapshot.token,
            "mode": snapshot.park.mode,
            "created_at": snapshot.created(),
            "due_at": snapshot.due(),
            "fields": snapshot.park_fields(),
            "notes": [note for note in snapshot.pending_user_directives if note.strip()],
        }
        plan = self.daemon.send(transfer_ops.check_import(park=park))
        if plan["status"] == "skipped":
            return dict(plan)
        entries = history.to_journal(snapshot)
        model = self._model(snapshot, remarks) if entries else ""
        if plan["probe"] and not self.agrees_to_probe(path, plan["probe"], plan["resumeAt"]):
            return {"status": "declined"}
        title = snapshot.original_query or next((e.text for e in entries if isinstance(e, Said)), snapshot.park.note)
        mode: Mode = "coder" if snapshot.is_coder_mode else "agent"
        result = self.daemon.send(
            transfer_ops.add_import(
                park=park, entries=msgspec.to_builtins(entries), title=title[:1000], model=model, mode=mode
            )
        )
        if result["status"] == "skipped":
            return dict(result)
        if result["token"] != snapshot.token.lower():
            remarks.append(f"Its token was {snapshot.token}, and is now {result['token']}.")
        if model and (variable := providers.missing_variable(model, os.environ)):
            remarks.append(
                f"Warning: {variable} is not set, so the agent will stop when it wakes, and keep its place. "
                f"Set it, then run `bide agent --continue {result['conversation']}`."
            )
        if MASK in snapshot.park.url + snapshot.park.command + snapshot.park.success_when:
            remarks.append(f"Warning: its probe has {MASK} where a secret was, and may never match.")
        if advice := result.pop("advice"):
            remarks.append(advice)
        return {**result, "model": model or None, "remarks": remarks}

    def _model(self, snapshot: Snapshot, remarks: list[str]) -> str:
        found = self.daemon.send(conversation_ops.defaults())
        usual = None if found.get("guessed") else found["model"]
        model, why = providers.choose(snapshot.provider, snapshot.model, self.model, usual)
        remarks.append(f"Model: {model} ({why}).")
        return model
