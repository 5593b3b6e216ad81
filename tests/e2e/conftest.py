"""Fixtures. Servers last as long as the pytest process; each test gets fresh databases."""
import tempfile
from collections import namedtuple
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.rig.home import Home
from tests.rig.instance import LINKS, Instance
from tests.rig.network import namespaces_allowed
from tests.rig.pipeline import Pipeline
from tests.rig.postgres import QUICK, Server, installations, major_version
from tests.rig.shell import Shell
from tests.rig.system import free_port

Sites = namedtuple("Sites", "near far port")


@pytest.fixture(scope="session")
def shared_server():
    """shared_server(role, programs) starts that server at its first use."""
    servers = {}
    with ExitStack() as stack:
        def find(role, programs):
            if (role, programs) not in servers:
                servers[role, programs] = stack.enter_context(Server(programs, **QUICK))
            return servers[role, programs]

        yield find


@pytest.fixture
def new_database(shared_server):
    """new_database("source" or "target", programs, options) makes one on a shared server."""
    used = set()

    def create(role, programs=None, options=""):
        server = shared_server(role, programs or installations()[0])
        used.add(server)
        return server.create_database(options)

    yield create
    for server in used:
        server.reset()


@pytest.fixture
def source(new_database):
    return new_database("source")


@pytest.fixture
def target(new_database):
    return new_database("target")


@pytest.fixture
def pair_on_18(new_database):
    """A source and a target on PostgreSQL 18 or later; without one, the test is skipped."""
    programs = max(installations(), key=major_version)
    if major_version(programs) < 18:
        pytest.skip("needs PostgreSQL 18")
    return new_database("source", programs), new_database("target", programs)


@pytest.fixture
def owner_of():
    """owner_of(database) gives it to keeper, who is no superuser, and returns keeper's view."""
    def hand_over(database):
        owner = database.create_role("keeper", "REPLICATION")
        database.execute(f"ALTER DATABASE {database.name} OWNER TO keeper")
        return owner

    return hand_over


@pytest.fixture
def peer_owner_of(owner_of):
    """The same, with what a two-way peer needs besides."""
    def hand_over(database):
        owner = owner_of(database)
        database.execute("""
            GRANT EXECUTE ON FUNCTION pg_replication_origin_create, pg_replication_origin_drop,
                pg_replication_origin_session_setup, pg_replication_origin_session_reset,
                pg_replication_origin_xact_setup TO keeper;
            ALTER ROLE keeper SET session_replication_role = replica""")
        return owner

    return hand_over


@pytest.fixture
def cleanup(new_database):
    """An ExitStack that closes before the databases are dropped."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def private_server(cleanup):
    """private_server(programs, **settings) is for a test that changes or crashes a server."""
    return lambda programs=None, **settings: cleanup.enter_context(
        Server(programs, **{**QUICK, **settings}))


@pytest.fixture
def folder(cleanup):
    """A temporary folder whose path is short enough for a socket."""
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="strait-")))


@pytest.fixture
def home(folder, cleanup):
    """A home that does not exist yet. Its processes are killed after the test."""
    return cleanup.enter_context(Home(folder / "home"))


@pytest.fixture
def new_instance(folder, cleanup):
    """new_instance(source, target, link, options) plans an instance, and `start` starts it."""
    def create(source, target, link="none", options=()):
        if link == "af_packet" and not namespaces_allowed():
            pytest.skip("network namespaces need root")
        own_folder = Path(tempfile.mkdtemp(dir=folder))
        instance = cleanup.enter_context(Instance(own_folder, source, target, link, options))
        # pytest shows this only if the test has failed.
        cleanup.callback(lambda: print(*(home.story() for home in instance.homes)))
        return instance

    return create


@pytest.fixture
def instance(new_instance, source, target):
    """`replicate` from source to target, not yet started."""
    return new_instance(source, target)


@pytest.fixture
def new_peers(new_instance):
    """new_peers(first, second, ...) plans `replicate --both-ways`."""
    def create(first, second, *more):
        instance = new_instance(first, second, options=["--both-ways"])
        instance.commands[instance.sender] += [database.uri for database in more]
        return instance

    return create


@pytest.fixture
def both_ways(new_peers, source, target):
    """both_ways(more, ...) starts that between source, target and any others, and waits."""
    def start(*more):
        instance = new_peers(source, target, *more).start()
        instance.wait()
        return instance

    return start


@pytest.fixture
def pipeline(instance):
    """The same, stopped after its first start, to run on a test's own TABLE and MAP lines."""
    return Pipeline(instance)


@pytest.fixture(params=LINKS)
def link(request):
    """Runs the test over each link, and over none."""
    return request.param


@pytest.fixture(params=installations(), ids=lambda programs: f"pg{major_version(programs)}")
def programs(request):
    """Runs the test with each PostgreSQL of STRAIT_TEST_PG."""
    return request.param


@pytest.fixture
def shell(home, cleanup):
    cleanup.callback(lambda: print(home.story()))
    return Shell(home)


@pytest.fixture
def sites(shell, folder, cleanup):
    """Two homes with a link key, and the port on which the far one listens."""
    far, port = Shell(cleanup.enter_context(Home(folder / "far"))), free_port()
    cleanup.callback(lambda: print(far.home.story()))
    shell.home.run("keygen", folder / "key")
    shell.parameters("mgr", f"""
        PORT 7809
        LINK KEYFILE {folder}/key
        PURGEOLDEXTRACTS ./dirdat/*, USECHECKPOINTS, MINKEEPFILES 2
        """)
    far.parameters("mgr", f"PORT {port}\nLINK KEYFILE {folder}/key, LISTEN 127.0.0.1")
    return Sites(shell, far, port)
