"""Whatever happens in whatever order, a park has one outcome and one wake, or is cancelled and has none.

One that repeats also has each of its events in exactly one wake.
"""

from collections import Counter
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from support.home import Home
from support.virtual import DAY, Virtual, instant
from support.web import Reply

NAMES = st.sampled_from("ab")
SECONDS = st.sampled_from([0, 5, 60, 400])


def conditions(origin):
    def polled(mode, **fields):
        pace = {"deadline": SECONDS, "interval": st.just(50), "probe_now": st.booleans()}
        return st.fixed_dictionaries({"mode": st.just(mode), "fail_when": st.just("red"), **pace, **fields})

    simple = st.one_of(
        st.fixed_dictionaries({"mode": st.just("delay"), "duration": SECONDS}),
        st.fixed_dictionaries({"mode": st.just("for_event"), "name": NAMES, "fail_when": st.just("red")}),
        polled("for_file", path=NAMES),
        polled("for_url", url=NAMES.map(lambda name: f"{origin}/{name}")),
    )

    def group(members):
        return st.fixed_dictionaries({"mode": st.sampled_from(["any", "all"]), "of": st.lists(members, min_size=1)})

    return st.recursive(simple, group, max_leaves=4)


@pytest.mark.slow
def test_every_park_has_one_outcome_and_one_wake(tmp_path, web, caplog):
    folders = count()

    class Parks(RuleBasedStateMachine):
        tokens = Bundle("tokens")

        def __init__(self):
            super().__init__()
            self.home = Home(tmp_path / str(next(folders)))
            self.world = Virtual(self.home).__enter__()
            self.owners, self.endings, self.wakes = {}, {}, []
            self.followed, self.turns, self.owed, self.counted, self.ids = {}, {}, Counter(), Counter(), set()
            for name in "ab":
                web.serve(f"/{name}", Reply(404))

        @rule(target=tokens, condition=conditions(web.origin), owner=NAMES)
        def park(self, condition, owner):
            token = self.world.park(**condition, owner=owner)["token"]
            self.owners[token] = owner
            return token

        @rule(target=tokens, name=NAMES, cooldown=SECONDS, owner=NAMES)
        def follow(self, name, cooldown, owner):
            token = self.park({"mode": "for_event", "name": name, "repeat": True, "cooldown": cooldown}, owner)
            self.followed[token] = name
            return token

        @rule(target=tokens, owner=NAMES)
        def every(self, owner):
            token = self.park({"mode": "every", "interval": 50, "deadline": 420}, owner)
            self.turns[token] = 8
            return token

        @rule(token=tokens, op=st.sampled_from(["park.resume", "park.cancel"]))
        def end(self, token, op):
            if token in self.followed:
                self.world.settle()  # a signal is an event once it has been judged
            assert self.world.request(op, token=token, actor="person")["endedAt"]

        @rule(name=NAMES, text=st.sampled_from(["green", "red"]))
        def happen(self, name, text):
            (self.home.work / name).write_text(text)
            web.serve(f"/{name}", Reply(body=text))
            waiting = [view["token"] for view in self.views() if view["status"] == "waiting"]
            self.owed.update(token for token in waiting if self.followed.get(token) == name)
            self.world.request("signal", name=name, text=text, actor="person")

        @rule(seconds=SECONDS)
        def live(self, seconds):
            self.world.advance(seconds)
            waiting = [view for view in self.views() if view["status"] == "waiting"]
            assert all(instant(view["resumeAt"]) > self.world.now for view in waiting)

        @rule(seconds=st.sampled_from([-400, -5, 5, 60, 400]), restart=st.booleans())
        def jump_and_leave_work_in_flight(self, seconds, restart):
            if restart:
                self.world.stop()
            self.world.clock.set(self.world.now + seconds)
            if restart:
                self.world.start()

        @rule(owner=NAMES)
        def collect(self, owner):
            for wake in self.world.wakes(owner):
                assert wake["id"] not in self.ids and self.owners[wake["token"]] == owner
                self.ids.add(wake["id"])
                if wake.get("repeat"):
                    assert all(wake["token"] != ended for ended, *_ in self.wakes)
                    self.counted[wake["token"]] += wake["count"]
                else:
                    self.wakes.append((wake["token"], owner, wake["outcome"]))

        @invariant()
        def an_ending_is_final(self):
            for view in self.views():
                if view["endedAt"] or view["token"] in self.endings:
                    ending = view["status"], view["outcome"], view["probes"]
                    assert self.endings.setdefault(view["token"], ending) == ending

        def views(self):
            return self.world.request("job.page", actor="person")["jobs"]

        def teardown(self):
            try:
                self.world.jump(30 * DAY)
                for owner in "ab":
                    self.collect(owner)
                self.an_ending_is_final()
                assert self.endings.keys() == self.owners.keys()
                owed = [(t, self.owners[t], outcome) for t, (status, outcome, _) in self.endings.items() if outcome]
                assert Counter(self.wakes) == Counter(owed)
                for token, (_, outcome, _) in self.endings.items():
                    most = self.turns.get(token, self.owed[token])
                    cut_short = not outcome or (outcome == "manual" and token in self.turns)
                    assert self.counted[token] <= most if cut_short else self.counted[token] == most
                assert self.world.request("status")["pendingJobs"] == 0
            finally:
                self.world.__exit__()
                self.home.close()

    quick = settings(max_examples=25, stateful_step_count=30, derandomize=True, deadline=None, database=None)
    run_state_machine_as_test(Parks, settings=quick)
    assert not caplog.records
