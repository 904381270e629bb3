"""What is left of the promises when the attacker runs Python inside a worker."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys

import psutil
import pytest

from sandhost import Event
from sandhost.jail import launch
from sandhost.jail.worker import Worker
from tests.support.events import eventually, kinds, prompt, shell, workers
from tests.support.home import SANDHOST

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and makes Linux system calls")

SPIN = "signal.setitimer(signal.ITIMER_PROF, 0)\nwhile True: pass"
NOTHING = "('done', cbor2.dumps(None), None)"


@pytest.fixture
async def attack(home, open_host, monkeypatch):
    monkeypatch.setattr(launch, "FORK_SERVER", "tests.jail.escaped")
    home.policy("victim", "local _ = ctx.state", limits={"cpu_ms": 100, "worker_memory_mib": 32, "wall_ms": 5000})
    host = await open_host()

    async def attack(code):
        decision = await host.decide(Event("tool:permission", {"python": code}))
        return kinds(decision) or decision.reason

    attack.host = host
    return attack


async def test_it_reaches_no_file_socket_or_process(attack, tmp_path, web):
    private = tmp_path / "private"
    private.write_text("mine")
    assert await attack("pass") == "it worked"
    for code in (
        f"open({str(private)!r}).read()",
        f"open({str(tmp_path / 'new')!r}, 'w')",
        f"os.stat({str(private)!r})",
        f"os.unlink({str(private)!r})",
        f"os.listdir({str(tmp_path)!r})",
        f"open('/proc/{os.getpid()}/environ')",
        f"socket.socket().connect(('127.0.0.1', {web.port}))",
        "socket.socketpair()",
        "os.fork()",
        "subprocess.run(['/bin/true'])",
        "os.posix_spawn('/bin/true', ['true'], {})",
        "os.execv('/bin/true', ['true'])",
        f"os.kill({os.getpid()}, 0)",
        # pidfd_open, which not every build of Python has.
        f"if libc.syscall(434, {os.getpid()}, 0) < 0: raise OSError(ctypes.get_errno(), '')",
        f"resource.prlimit({os.getpid()}, resource.RLIMIT_CORE)",
        f"if libc.process_vm_readv({os.getpid()}, 0, 0, 0, 0, 0): raise OSError(ctypes.get_errno(), '')",
        "signal.signal(signal.SIGPROF, signal.SIG_IGN)",
        "mmap.mmap(-1, 4096, prot=mmap.PROT_EXEC)",
    ):
        assert await attack(code) == "PermissionError", code
    assert (private.read_text(), web.requests) == ("mine", [])
    assert await attack("resource.setrlimit(resource.RLIMIT_AS, (-1, -1))") == "ValueError"
    assert await attack("bytearray(1 << 30)") == "MemoryError"
    assert [worker.num_fds() for worker in workers()] == [1]


def test_a_worker_has_no_trace_of_the_token(home):
    token = secrets.token_hex(16)
    marker = secrets.token_hex(16)
    home.policy("guard", "", setup=f'print("ready {marker}")')
    with_token = {"HYDRA_ACP_TOKEN": token, "HYDRA_ACP_TRANSFORMER_NAME": "sandhost", "API_KEY": token}
    # The transformer loads its policies whether or not this mock ever answers.
    with socket.create_server(("127.0.0.1", 0)) as daemon:
        with_token["HYDRA_ACP_DAEMON_URL"] = f"http://127.0.0.1:{daemon.getsockname()[1]}"
        with subprocess.Popen(SANDHOST, env=os.environ | with_token, stderr=subprocess.PIPE, text=True) as host:
            try:
                assert "ready" in host.stderr.readline()
                family = psutil.Process(host.pid).children(recursive=True)
                memory = _memory_of(workers(host.pid)[0])
            finally:
                host.kill()
    assert marker.encode() in memory
    assert token.encode() not in memory
    asyncio.run(eventually(lambda: not any(map(_is_alive, family))))


def _is_alive(process):
    try:
        return process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False


def _memory_of(process):
    parts = []
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for region in process.memory_maps(grouped=False):
            if region.perms.startswith("rw"):
                start, end = (int(edge, 16) for edge in region.addr.split("-"))
                memory.seek(start)
                parts.append(memory.read(end - start))
    return b"".join(parts)


async def test_it_cannot_spin_hoard_or_sleep_unnoticed(attack):
    assert await attack(SPIN) == ["cpu"]
    assert await attack("kept = b'x' * (100 << 20)\nos.read(3, 1)") == ["memory"]
    assert await attack("pass") == "it worked"

    (worker,) = await eventually(lambda: len(found := workers()) == 1 and found)
    assert await attack(f"worker.send({NOTHING})\n{SPIN}") is None
    await eventually(lambda: not worker.is_running())
    assert await attack("os.read(3, 1)") == ["deadline"]


@pytest.mark.parametrize(
    "code",
    [
        "os.write(3, b'\\xff' * 8)",
        "os.write(3, b'\\0\\0\\0\\2\\xff\\xff')",
        "worker.send({'done': 1})",
        "worker.send(('done', 'text', None))",
        "worker.send(('done', cbor2.CBORTag(35, '(a+)+'), None))",
        "worker.send(('fault', 'cpu', 'forged', None))",
        "worker.send(('tell', 'log', cbor2.dumps([[], 1])))",
        "while True: worker.send(('tell', 'log', cbor2.dumps(['debug', ''])))",
    ],
)
async def test_a_bad_frame_retires_the_worker(attack, code):
    (worker,) = workers()
    assert await attack(code) == ["crash"]
    assert await attack("pass") == "it worked"
    await eventually(lambda: not worker.is_running())


@pytest.mark.parametrize(
    ("frame", "kind"),
    [
        ("('done', cbor2.dumps({'approve': True}), None)", "permission"),
        ("('done', cbor2.dumps({'transform': {}}), None)", "permission"),
        ("('done', cbor2.dumps({'block': True, 'session': 'other'}), None)", "error"),
        ("('done', cbor2.dumps({'block': True, 'reason': {1, 2}}), None)", "error"),
        ("('done', cbor2.dumps(None), cbor2.dumps({1: 2}))", "error"),
        ("('ask', 'rpc', cbor2.dumps({'method': 'session/new'}))", "permission"),
        ("('ask', 'fetch', cbor2.dumps({'url': '/v1/config'}))", "permission"),
    ],
)
async def test_the_host_checks_what_the_prelude_would_have(attack, frame, kind):
    assert await attack(f"worker.send({frame})\nos.read(3, 1)") == [kind]


@pytest.mark.parametrize("is_busy", [False, True])
async def test_with_no_jail_no_policy_runs(home, open_host, monkeypatch, caplog, is_busy):
    if is_busy:
        # The report of the worker's exit then arrives before its last frame has been read.
        connection_made = Worker.connection_made

        def read_late(worker, transport):
            connection_made(worker, transport)
            loop = asyncio.get_running_loop()
            loop.call_later(0.01, transport.pause_reading)
            loop.call_later(1.5, transport.resume_reading)

        monkeypatch.setattr(Worker, "connection_made", read_late)
    monkeypatch.setattr(launch, "FORK_SERVER", "tests.jail.unjailed")
    home.policy("guard", "", top='print("it ran")')
    host = await open_host()
    decision = await host.decide(shell())
    assert (decision.verdict, kinds(decision)) == ("ask", ["load"])
    assert "could still open a file" in decision.reason
    assert (await host.decide(prompt())).verdict == "block"
    assert "it ran" not in caplog.text
