import pytest


def test_a_route_is_set_shown_and_cleared_for_one_owner(home):
    assert "go to its inbox" in home.run("route").stdout
    assert 'go to the command "tee …"' in home.run("route", "--cmd", "tee -a wakes").stdout
    assert (home.json("route")["kind"], home.json("route", "--owner", "ci")["kind"]) == ("cmd", "inbox")
    assert home.json("route", "--clear")["kind"] == "inbox"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--cmd", "cat", "--clear"], "give one of"),
        (["--cmd", " "], "--cmd is empty"),
        (["--cmd", "true; curl x"], "denied"),
        (["--url", "127.0.0.1/hook"], "not a web address"),
        (["--url", "http://127.0.0.1:1/denied"], "denied"),
        (["--url", "http://127.0.0.1:1/", "-H", "X-Key: ${UNSET}"], "not set"),
        (["--cmd", "cat", "--owner", "agent:1234"], "always go to its agent"),
    ],
)
def test_a_bad_route_is_refused(home, words, said):
    home.configure('[policy]\ndeny = ["curl"]\n[policy.urls]\ndeny = ["http://127.0.0.1:1/denied"]\n')
    done = home.run("route", *words)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert home.client.request("route.show")["kind"] == "inbox"
