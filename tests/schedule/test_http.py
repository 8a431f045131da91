"""URL probes against real servers."""

import gzip
import os
import tracemalloc
import zlib
from email.utils import formatdate
from pathlib import Path

import pytest

from bide.schedule import http
from support.virtual import HOUR
from support.web import Reply, Web, closed_port, endless, make_certificate, redirect

RUN = '{"status":"completed","conclusion":"%s"}'


def probe_once(world, url, **fields):
    world.park("for_url", url=url, deadline=0, **fields)
    return world.wake()


def test_every_matcher_holds_or_does_not(world, web):
    url = web.serve("/", Reply(201, 'OK\n{"a": 1}'))
    data = web.serve("/json", Reply(body=RUN % "success"))
    for target, holds, fails in [
        (url, "status=201", "status=200"),
        (url, "status=200..299", "status=202..299"),
        (url, "status=2xx", "status=5xx"),
        (url, 'body contains:"a": 1', "body contains:ok"),
        (url, "body matches:^OK$", "body matches:^K"),
        (url, "OK", "fine"),
        (url, ["status=201", "OK"], ["status=201", "fine"]),
        (data, "json:conclusion == 'success'", "json:missing"),
    ]:
        assert probe_once(world, target, success_when=holds)["outcome"] == "matched", holds
        assert probe_once(world, target, success_when=fails)["outcome"] == "timeout", fails


def test_the_first_probe_waits_one_interval_unless_asked_for_now(world, web):
    world.park("for_url", url=web.serve("/", Reply()), interval="20s")
    world.advance(19)
    assert not web.seen
    world.advance(1)
    assert world.wake()["outcome"] == "matched"
    world.park("for_url", url=web.origin, probe_now=True)
    assert world.wake()["outcome"] == "matched"


def test_a_red_build_wakes_at_once_and_fail_when_wins(world, web):
    url = web.serve("/", Reply(body="running"), Reply(body=RUN % "failure"))
    world.park("for_url", url=url, success_when="completed", fail_when="json:conclusion == 'failure'", note="CI")
    world.advance(60)
    wake = world.wake()
    assert wake["outcome"] == "failed"
    assert all(words in wake["text"] for words in ("Note: CI", "Waited 1m", "2 probes", "HTTP 200", RUN % "failure"))


def test_errors_and_refused_connections_do_not_end_the_polling(world):
    with closed_port() as reserved:
        port = reserved.getsockname()[1]
        job = world.park("for_url", url=f"http://127.0.0.1:{port}/")["job"]
        world.advance(30)
        assert world.job(job)["lastProbe"] == "request failed: Connection refused"
    with Web(port=port) as web:
        web.serve("/", Reply(500), Reply(503), Reply(429), Reply(body=b"x", headers={"Bad Header": "\0"}), Reply())
        world.advance(HOUR)
    assert world.wake()["outcome"] == "matched"


@pytest.mark.parametrize(("status", "dated"), [(429, False), (503, True)])
def test_retry_after_is_obeyed_across_a_restart(world, web, status, dated):
    def busy(_):
        return Reply(status, headers={"Retry-After": formatdate(world.now + 600, usegmt=True) if dated else "600"})

    world.park("for_url", url=web.serve("/", busy, Reply()), interval="5s", probe_now=True)
    world.settle()
    world.restart()
    world.advance(450)  # a date is taken against the server's own Date, which a slow machine makes later
    assert len(web.seen) == 1
    world.advance(150)
    assert world.wake()["outcome"] == "matched"


def test_a_retry_after_beyond_the_deadline_is_obeyed_and_explained(world, web):
    world.park("for_url", url=web.serve("/", Reply(429, headers={"Retry-After": "7200"})))
    world.advance(HOUR)
    wake = world.wake()
    assert (wake["outcome"], len(web.seen)) == ("timeout", 1)
    assert "asked to wait 2h" in wake["text"]


def test_probes_share_a_connection_but_no_cookies(world, web):
    url = web.serve("/", Reply(404, "not yet", {"Set-Cookie": "id=1"}))
    world.park("for_url", url=url)
    world.advance(10)
    world.park("for_url", url=url)
    world.advance(90)
    assert len(web.seen) == 6 and len({seen.connection for seen in web.seen}) == 1
    assert not any("cookie" in seen.headers for seen in web.seen)


def test_method_headers_body_and_password_are_sent(home, world, web):
    home.env["CI_TOKEN"] = "s3cret"
    url = web.serve("/", Reply()).replace("//", "//me:pw@")
    probe_once(world, url, method="post", headers={"X-Auth": "token ${CI_TOKEN}"}, body={"id": 1})
    (seen,) = web.seen
    assert (seen.method, seen.body, seen.headers["content-type"]) == ("POST", b'{"id": 1}', "application/json")
    assert (seen.headers["x-auth"], seen.headers["authorization"]) == ("token s3cret", "Basic bWU6cHc=")


@pytest.mark.parametrize(
    ("given", "asked", "value"),
    [("ETag", "if-none-match", '"v1"'), ("Last-Modified", "if-modified-since", "Wed, 01 Jan 2020 00:00:00 GMT")],
)
def test_requests_are_conditional_apart_from_the_last(world, web, given, asked, value):
    def answer(seen):
        return Reply(304) if seen.headers.get(asked) == value else Reply(body="running", headers={given: value})

    job = world.park("for_url", url=web.serve("/", answer), success_when="done", interval=30, deadline=120)["job"]
    world.advance(90)
    assert world.job(job)["lastProbe"] == "HTTP 200\nrunning"
    world.advance(30)
    assert [seen.headers.get(asked) for seen in web.seen] == [None, value, value, None]


def test_a_moving_redirect_is_not_hidden_by_a_validator(world, web):
    def run(body):
        return lambda seen: Reply(304) if "if-none-match" in seen.headers else Reply(body=body, headers={"ETag": "1"})

    latest = web.serve("/", run("old"), redirect(web.serve("/2", run("new"))))
    world.park("for_url", url=latest, success_when="new")
    world.advance(60)
    assert world.wake()["outcome"] == "matched"


def test_headers_follow_a_redirect_only_within_their_origin(world, web):
    with Web() as other:
        back = web.serve("/back", Reply())
        web.serve("/moved", redirect(other.serve("/", redirect(back)), 307))
        wake = probe_once(world, web.serve("/", redirect("/moved")), headers={"X-Api-Key": "k"})
        assert wake["outcome"] == "matched"
        assert [seen.headers.get("x-api-key") for seen in web.seen + other.seen] == ["k", "k", None, None]


def test_redirects_stop_at_five_and_can_themselves_be_awaited(world, web):
    loop = web.serve("/", redirect("/"))
    assert "limit of 5 redirects" in probe_once(world, loop)["text"]
    assert len(web.seen) == 6
    assert probe_once(world, loop, success_when="status=302")["outcome"] == "matched"
    assert len(web.seen) == 7


@pytest.mark.parametrize("location", ["http://[bad", "ftp://127.0.0.1:9/", "http://127.0.0.1:99999/"])
def test_a_bad_redirect_is_a_failed_probe(world, web, location):
    wake = probe_once(world, web.serve("/", redirect(location)))
    assert wake["outcome"] == "timeout" and "request failed" in wake["text"]


def test_a_url_that_is_denied_later_or_by_redirect_is_an_error(home, world, web):
    direct = world.park("for_url", url=web.serve("/private", Reply()) + "?token=hunter22")
    indirect = world.park("for_url", url=web.serve("/", redirect("/private")))
    home.configure(f'[policy.urls]\ndeny = ["{web.origin}/private*"]')
    world.advance(30)
    wakes = {wake["token"]: wake for wake in world.wakes()}
    for parked in (direct, indirect):
        wake = wakes[parked["token"]]
        assert wake["outcome"] == "error" and "denied" in wake["text"] and "hunter22" not in wake["text"]
    assert [seen.target for seen in web.seen] == ["/"]


def test_each_park_uses_its_callers_proxy(home, world, web):
    with Web() as proxy:
        url = "http://ci.invalid/"  # only the proxy is contacted, and it answers by itself
        proxy.serve("/", Reply(body="proxied"))
        home.env["HTTP_PROXY"] = proxy.origin.replace("//", "//me:pw@")
        assert "proxied" in probe_once(world, url)["text"]
        assert (proxy.seen[0].target, proxy.seen[0].headers["proxy-authorization"]) == (url, "Basic bWU6cHc=")
        assert "direct" in probe_once(world, web.serve("/", Reply(body="direct")))["text"]


@pytest.mark.parametrize(
    ("hostname", "no_proxy", "direct"),
    [
        *((hostname, "", True) for hostname in ("localhost", "127.0.0.2", "[::1]", "app.localhost")),
        ("ci.invalid", "example.com, ci.invalid", True),
        ("192.0.2.7", "example.com, 192.0.2.0/24", True),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("192.0.2.7", "127.0.0.0/8,", False),
        ("ci.invalid", "192.0.2.0/24", False),
    ],
)
def test_loopback_and_the_networks_in_no_proxy_go_direct(hostname, no_proxy, direct):
    env = {"http_proxy": "proxy.invalid:3128", "NO_PROXY": no_proxy}
    assert (http._proxy_for(f"http://{hostname}:81/", env) == "") == direct


def test_each_park_trusts_its_callers_certificates(home, world):
    with Web(make_certificate(home.work / "ca.pem")) as web:
        url = web.serve("/", Reply())
        home.env["SSL_CERT_FILE"] = "ca.pem"
        assert probe_once(world, url)["outcome"] == "matched"
        del home.env["SSL_CERT_FILE"]
        assert "certificate verify failed" in probe_once(world, url)["text"]
        home.env["REQUESTS_CA_BUNDLE"] = "missing.pem"
        wake = probe_once(world, url)
        assert wake["outcome"] == "error" and "missing.pem" in wake["text"]


def test_a_hung_probe_is_cut_off(world, web):
    assert "no answer within 0.1s" in probe_once(world, web.serve("/", web.hang), probe_timeout="100ms")["text"]


@pytest.mark.slow
def test_hung_probes_are_bounded_and_make_no_other_park_late(world, web):
    for _ in range(http.AT_ONCE_PER_ORIGIN + 6):
        world.park("for_url", url=web.serve("/", web.hang), probe_now=True, probe_timeout="5m", owner="stuck")
    world.until(lambda: len(web.seen) == http.AT_ONCE_PER_ORIGIN)
    with Web() as other:
        jobs = [world.park("delay", duration=5)["job"], world.park("url", url=other.serve("/", Reply()))["job"]]
        world.clock.set(world.now + 30)
        world.until(lambda: all(world.job(job)["outcome"] for job in jobs))
    assert len(web.seen) == http.AT_ONCE_PER_ORIGIN
    web.released.set()
    assert len(world.wakes("stuck")) == http.AT_ONCE_PER_ORIGIN + 6


def test_an_endless_stream_is_cut_at_the_limit_and_says_so(world, web):
    wake = probe_once(world, web.serve("/", endless()), success_when="never")
    assert "cut at the first 64 MiB" in wake["text"] and len(wake["text"]) < 3000


def test_a_stream_that_drips_is_cut_off_and_judged_as_far_as_it_came(world, web):
    def drip():
        yield b"event: ready\n"
        while not web.released.wait(0.05):
            yield b"."

    url = web.serve("/", lambda _: Reply(body=drip()))
    world.park("for_url", url=url, success_when="ready", probe_timeout="500ms")
    world.advance(HOUR)
    wake = world.wake()
    assert wake["outcome"] == "matched" and "cut off after 0.5s" in wake["text"]


def test_a_compression_bomb_is_never_inflated(world, web):
    packer = zlib.compressobj(wbits=31)
    bomb = b"".join(packer.compress(bytes(1 << 20)) for _ in range(100)) + packer.flush()
    packed = {"Content-Encoding": "gzip"}
    assert "hello" in probe_once(world, web.serve("/", Reply(body=gzip.compress(b"hello"), headers=packed)))["text"]
    assert "broke off" in probe_once(world, web.serve("/", Reply(body="not gzip", headers=packed)))["text"]
    tracemalloc.start()
    try:
        assert "cut at the first 1 MiB" in probe_once(world, web.serve("/", Reply(body=bomb, headers=packed)))["text"]
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_secrets_are_sent_but_neither_stored_nor_shown(home, world, web):
    secrets = [os.urandom(8).hex() for _ in range(7)]
    query, password, header, variable, body, inherited, added = secrets
    home.env |= {"SOME_NAME": variable, "DEPLOY_TOKEN": inherited}
    echo = web.serve("/", lambda seen: Reply(404, f"{seen.target} {seen.headers}")).replace("//", f"//me:{password}@")
    headers = {"Authorization": f"Bearer {header}", "X-Thing": "${SOME_NAME}"}
    shown = [
        world.park("for_url", url=f"{echo}?page=2&api_key={query}", headers=headers, method="PUT", body=body),
        world.park("for_cmd", cmd="printenv DEPLOY_TOKEN; false", env={"OTHER": added}, interval="30m"),
    ]
    world.advance(HOUR / 2)

    def stored():
        return b"".join(path.read_bytes() for path in Path(home.path).rglob("*") if path.is_file())

    world.until(lambda: not os.listdir(home.paths.sessions))
    while_waiting = stored()
    world.advance(HOUR / 2)
    shown += [world.wakes(), *(world.job(parked["job"]) for parked in shown)]
    assert query in web.seen[0].target and "?page=2&api_key=***" in shown[0]["text"]
    assert not [secret for secret in secrets if secret in repr(shown) or secret.encode() in while_waiting]


def test_a_lost_key_is_an_error_that_names_it(home, world, web):
    world.park("for_url", url=web.origin)
    world.park("for_cmd", cmd="true")
    world.request("park", args={"mode": "delay", "duration": 5}, then="touch ran")
    os.unlink(home.paths.key)
    world.restart(down_for=30)
    assert [(wake["outcome"], home.paths.key in wake["text"]) for wake in world.wakes()] == [("error", True)] * 3
