from bide.agent.history import open_call, parks_in_a_row, turns_used
from bide.core.journal import Answered, Call, Parked, Replied, Said, Started, Woke


def reply(*names):
    return Replied(calls=tuple(Call(f"id{n}", name, {}) for n, name in enumerate(names)))


def test_the_open_call_keeps_its_name_as_the_journal_grows():
    entries = [Said("go"), reply("exec", "park", "exec"), Started(), Answered("")]
    before = open_call(entries)
    assert (before.call.id, before.later, before.started, before.parked) == ("id1", 1, False, None)
    after = open_call([*entries, Started(), Parked("token", "")])
    assert (after.place, after.parked.token) == (before.place, "token")
    assert open_call([*entries, Answered(""), Answered("")]) is None


def test_an_event_in_mid_turn_does_not_restart_the_budget_but_one_that_ends_idleness_does():
    step = [reply("exec"), Started(), Answered("")]
    assert turns_used([Said("go"), *step, Woke(""), *step]) == 2
    assert turns_used([Said("go"), *step, reply(), Woke(""), *step]) == 1


def test_any_other_call_breaks_a_run_of_parks():
    park = [reply("park"), Started(), Parked("token", ""), Answered("")]
    assert parks_in_a_row([Said("go"), *park, reply("exec"), Answered("", "completed"), *park, *park]) == 2


def test_only_a_call_that_really_ran_breaks_a_run_of_parks():
    held_back = [reply("@park", "exec"), Started(), Parked("token", ""), Answered("woke"), Answered("Not run")]
    refused = [reply("exec"), Started(), Answered("no such field", "refused")]
    listed = [reply("Park"), Started(), Answered("no parks", "completed")]
    assert parks_in_a_row([Said("go"), *held_back, *refused, *held_back, *listed, *held_back]) == 3
