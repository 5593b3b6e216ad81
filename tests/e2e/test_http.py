"""The Manager's metrics, API and page, its token and TLS, and its word to systemd."""
import json
import re
import shutil
import socket
import ssl

import pytest

from tests.rig.compare import assert_equal
from tests.rig.home import Home
from tests.rig.shell import Shell
from tests.rig.system import ROOT, free_port, run
from tests.rig.waiting import PATIENCE
from tests.rig.web import Web

ODD_NAME = '<img src=x onerror=alert(1)>"\\\n'
RULES = ROOT / "control/monitor/prometheus-rules.yml"
DASHBOARD = ROOT / "control/monitor/grafana-dashboard.json"


def needs(tool):
    return pytest.mark.skipif(shutil.which(tool) is None, reason=f"{tool} is not installed")


def start_manager(home, lines=""):
    (home.path / "dirprm").mkdir(parents=True, exist_ok=True)
    (home.path / "dirprm/mgr.prm").write_text(f"PORT 7809\n{lines}\n")
    home.start("manager")
    return home


@pytest.fixture
def web(instance, source):
    """The server of an instance that has replicated a row of an oddly named table."""
    table = '"' + ODD_NAME.replace('"', '""') + '"'
    source.execute(f"CREATE TABLE {table} (id int PRIMARY KEY)")
    instance.start().wait()
    source.execute(f"INSERT INTO {table} VALUES (1)")
    instance.wait()
    return Web(instance.sender)


def test_metrics_count_and_the_rules_and_dashboard_use_them(web):
    metrics = web.metrics()
    labels, name = 'group="RSTRAIT",kind="replicat"', json.dumps(f"public.{ODD_NAME}")
    assert metrics[f"strait_table_inserts_total{{{labels},source={name},target={name}}}"] == 1
    assert metrics[f'strait_group_state{{{labels},state="RUNNING"}}'] == 1
    assert (metrics[f'strait_commit_lag_seconds_bucket{{{labels},le="+Inf"}}']
            == metrics[f"strait_commit_lag_seconds_count{{{labels}}}"] > 0)
    assert metrics['strait_sync_duration_seconds_count{group="ESTRAIT",kind="extract"}'] > 0
    assert json.loads(DASHBOARD.read_text())["panels"]
    used = set(re.findall(r"strait_\w+", RULES.read_text() + DASHBOARD.read_text()))
    assert used - {sample.partition("{")[0] for sample in metrics} == set()


@needs("promtool")
def test_promtool_accepts_the_metrics_and_rules(web):
    assert run("promtool", "check", "metrics", input=web.ask("GET", "/metrics").text).stderr == ""
    assert "SUCCESS" in run("promtool", "check", "rules", RULES).stdout


@needs("chromium")
def test_the_page_draws_names_as_text(web, folder):
    page = run("chromium", "--headless", "--no-sandbox", "--disable-gpu",
               "--disable-background-networking", "--disable-component-update",
               "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
               f"--user-data-dir={folder}/browser", "--virtual-time-budget=1500", "--dump-dom",
               web.page, timeout=PATIENCE).stdout
    assert re.search("Source.*ESTRAIT.*trail dirdat/lt.*RSTRAIT.*Target", page)
    assert "&lt;img src=x" in page and "<img" not in page
    assert "Manager started" in page


def test_all_but_metrics_and_health_needs_the_token(home):
    web = Web(start_manager(home))
    assert (home.path / "dircrd/http.token").stat().st_mode & 0o077 == 0
    paths = web.api("GET", "/openapi.json")["paths"]
    calls = [(method.upper(), path.replace("{name}", "x"))
             for path in paths for method in paths[path]]
    for method, path in [*calls, ("GET", "/"), ("GET", "/page.js"), ("GET", "/?token=wrong")]:
        for headers in {}, {"Authorization": f"Bearer {web.token[:-1]}"}:
            refused = web.ask(method, path, "", headers).status == 401
            assert refused == (path not in ("/metrics", "/health")), path

    login = web.ask("GET", f"/?token={web.token}", headers={})
    cookie = {"Cookie": "other=1; " + login.headers["Set-Cookie"].partition(";")[0]}
    assert login.status == 303 and web.token not in cookie["Cookie"]
    assert "<title>Strait" in web.ask("GET", "/", headers=cookie).text
    assert web.ask("DELETE", "/api/v1/groups/x", headers=cookie).status == 401
    assert web.token not in home.events() + home.output() + home.run("status", "--json").stdout
    assert home.stop() == 0


def test_the_api_runs_a_replication_from_creation_to_deletion(home, source, target):
    for database in source, target:
        database.execute("CREATE TABLE notes (id int PRIMARY KEY)")
    web = Web(start_manager(home))
    web.api("POST", "/groups", expect=201, body={
        "name": "e--1", "kind": "extract", "output": "./dirdat/aa",
        "parameters": f"EXTRACT 'e--1'\nSOURCEDB '{source.uri}'\nEXTTRAIL ./dirdat/aa\nTABLE *.*;"})
    web.api("POST", "/groups", {"name": "all", "kind": "replicat", "input": "dirdat/aa"}, 201)
    assert "does not exist" in web.api("POST", "/groups/all/start", expect=409)["error"]
    text = f"REPLICAT all\nTARGETDB '{target.uri}'\nMAP *.*, TARGET *.*;\n"
    web.api("PUT", "/parameters/all", {"text": text})
    for name in "e--1", "all":
        assert web.api("POST", f"/groups/{name}/start")["state"] == "RUNNING"
    source.execute("INSERT INTO notes VALUES (1), (2)")
    home.wait()
    assert_equal(source, target)
    assert web.api("GET", "/groups/ALL")["tables"][0]["inserts"] == 2
    assert "started" in web.api("GET", "/groups/all/report")["text"]
    assert web.api("PUT", "/settings/batch_mb", {"value": 8})[0]["value"] == 8

    web.api("DELETE", "/groups/all", expect=409)
    web.api("DELETE", "/parameters/all", expect=409)
    for name in "e--1", "all":
        assert web.api("POST", f"/groups/{name}/stop")["state"] == "STOPPED"
        assert web.ask("GET", "/health").status == 503
        web.api("DELETE", f"/groups/{name}")
        web.api("DELETE", f"/parameters/{name}")
    assert (web.api("GET", "/groups"), web.api("GET", "/parameters")) == ([], ["MGR"])
    assert source.value("SELECT count(*) FROM pg_replication_slots") == 0


def test_the_api_refuses_bad_input_and_changes_nothing(home):
    web = Web(start_manager(home))
    secret = "REPLICAT r\nTARGETDB x, USERID u, PASSWORD hunter2\nMAP *.*, TARGET *.*;\n"
    masked = web.api("PUT", "/parameters/r", {"text": secret})["text"]
    assert "hunter2" not in masked
    replicat = {"name": "r", "kind": "replicat", "input": "dirdat/aa"}
    for method, path, body, status, words in [
            ("POST", "/groups", "{", 400, "JSON object"),
            ("POST", "/groups", None, 400, "JSON object"),
            ("POST", "/groups", {"kind": "pump"}, 400, '"name"'),
            ("POST", "/groups", {**replicat, "colour": "red"}, 400, "colour"),
            ("POST", "/groups", {**replicat, "kind": "pump"}, 400, "kind must be"),
            ("POST", "/groups", {**replicat, "name": "a b"}, 400, "name of a group"),
            ("POST", "/groups", {**replicat, "input": "aa\nINFO ALL"}, 400, "line break"),
            ("GET", "/groups/none", None, 404, "NONE"),
            ("PUT", "/groups", None, 405, "PUT"),
            ("GET", "/parameters/..%2Fdircrd%2Fhttp", None, 400, "name of a group"),
            ("PUT", "/parameters/r", {"text": "REPLICAT r\nNONSENSE\n"}, 422, "r.prm:2:1"),
            ("PUT", "/parameters/r", {"text": masked}, 422, "masked"),
            ("PUT", "/parameters/mgr", {"text": secret}, 422, "")]:
        assert words in web.api(method, path, body, status)["error"]
    assert web.api("GET", "/groups") == []
    assert (home.path / "dirprm/r.prm").read_text() == secret


def test_managers_share_a_host_unless_one_names_a_taken_port(home, folder, cleanup):
    first = Web(start_manager(home))
    second = Web(start_manager(cleanup.enter_context(Home(folder / "second"))))
    assert first.port != second.port and first.token != second.token
    third = start_manager(cleanup.enter_context(Home(folder / "third")), f"HTTP PORT {first.port}")
    assert third.exit_status() == 1 and "HTTP cannot listen" in third.output()
    start_manager(third, "HTTP OFF")
    Shell(third).await_event("Manager started")
    assert third.status()["url"] is None


def test_another_address_needs_tls(home, folder):
    assert start_manager(home, "HTTP ADDRESS 192.0.2.1").exit_status() == 1
    assert "mgr.prm:2:1" in home.output() and "needs TLS" in home.output()
    certificate, key = folder / "cert.pem", folder / "key.pem"
    line = f"HTTP PORT {free_port()}, CERTFILE '{certificate}', KEYFILE '{key}'"
    assert start_manager(home, line).exit_status() == 1 and "No such file" in home.output()

    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=strait", "-addext",
        "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    web = Web(start_manager(home, line), ssl.create_default_context(cafile=certificate))
    with pytest.raises(ConnectionError):
        Web(home).ask("GET", "/health")
    assert web.page.startswith("https://") and web.api("GET", "/groups") == []
    assert home.stop() == 0


def test_systemd_hears_when_the_manager_is_ready(home, folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(PATIENCE)
        home.environment["NOTIFY_SOCKET"] = str(folder / "notify")
        start_manager(home)
        assert systemd.recv(100) == b"READY=1"
        assert home.status()["manager"]["state"] == "RUNNING"
        assert home.stop() == 0 and systemd.recv(100) == b"STOPPING=1"
