"""The job's input, output, terminal, signals and exit code are as they are without us."""

import os
import random
import signal
import subprocess
import time

import pexpect
import pytest
from harness import EBBLINE, ENVIRONMENT, PYTHON, child_named, wait_until


@pytest.mark.parametrize(("script", "code"), [("exit 0", 0), ("exit 7", 7), ("kill -SEGV $$", 139)])
def test_exit_code(work, script, code):
    assert work.run("sh", "-c", script).returncode == code


def test_arguments_pass_untouched(work):
    words = ["[a,b]", "", "--", "-o", "++", "a b", "--help"]
    assert work.run("printf", "%s|", *words).stdout == "".join(word + "|" for word in words)


def test_input_and_output_pass_byte_for_byte(work):
    data = random.Random(0).randbytes(5_000_000)
    assert work.run("cat", input=data, text=False).stdout == data


def test_shared_streams_keep_their_order_and_the_summary_comes_last(work):
    script = "for i in $(seq 200); do echo out $i; echo err $i >&2; done"
    result = work.run("sh", "-c", script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    lines = result.stdout.splitlines()
    assert lines[1:401] == [f"{name} {i}" for i in range(1, 201) for name in ("out", "err")]
    assert lines[401].startswith("ebbline:")


def test_a_reader_that_leaves_gives_the_job_sigpipe(work):
    with work.start("yes") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 128 + signal.SIGPIPE


def test_descriptors_and_signal_state_are_inherited_unchanged(work):
    def ignore():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    for job in (["ls", "/proc/self/fd"], ["grep", "^Sig[BI]", "/proc/self/status"]):
        watched = work.run(*job, preexec_fn=ignore)
        assert (watched.returncode, watched.stdout) == (
            0,
            work.execute(job, preexec_fn=ignore).stdout,
        )


COUNT_SIGNALS = """
    import signal, sys, time
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    print("ready", flush=True)
    signal.sigwait([signal.SIGTERM])
    print("twice" if signal.sigtimedwait([signal.SIGTERM], 0.5) else "once")
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(work, send):
    with work.start(PYTHON, work.script(COUNT_SIGNALS), start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid, signal.SIGTERM)
        assert process.communicate(timeout=30)[0] == "once\n"
        assert process.returncode == 0


WAITS = """
    import ebbline
    print("ready", flush=True)
    input()
    for step in range(200_000):
        block = bytes(step % 5000)
        step % 20 or print("step", step, "x" * 200)
        ebbline.step()
    print("done")
"""


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_the_job_outlives_the_collector(work, blow):
    with work.start(PYTHON, work.script(WAITS)) as process:
        process.stdout.readline()
        os.kill(child_named(process.pid, "ebb-collector"), blow)
        output, summary = process.communicate("\n", timeout=60)
    assert (process.returncode, len(output.splitlines())) == (0, 10_001)
    assert ("the collector died" in summary) == (blow == signal.SIGKILL)


def test_the_job_and_its_recording_outlive_run(work):
    reader, writer = os.pipe()
    with work.start(PYTHON, work.script(WAITS), stdin=reader) as process:
        process.stdout.readline()
        process.kill()
        os.write(writer, b"\n")
        assert process.stdout.read().endswith("done\n")
    wait_until(lambda: work.report()["job"]["finished"])
    assert work.report()["steps"]["count"] == 200_000


def test_a_daemon_does_not_hold_up_the_summary(work):
    with work.start("sh", "-c", "exec 3<&0; (read line <&3; echo late) &") as process:
        assert process.wait(30) == 0
        process.stdin.close()
        assert process.stdout.read() == "late\n"


@pytest.fixture
def terminal(work):
    started = []

    def start(*command, **env):
        environment = ENVIRONMENT | {"TERM": "xterm", "NO_COLOR": "", "PS1": "$ "} | env
        child = pexpect.spawn(
            command[0],
            list(command[1:]),
            cwd=work.folder,
            env=environment,
            encoding="utf-8",
            # Tests that a script started in the background inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(child)
        return child

    yield start
    for child in started:
        child.close(force=True)


def test_a_terminal_stays_a_terminal_with_the_same_bytes_and_size(work, terminal):
    job = work.script("""
        import os, sys, time
        print([os.isatty(fd) for fd in range(3)], tuple(os.get_terminal_size(1)), end="\\r\\n\\n")
        while os.get_terminal_size(2).columns == 80:
            time.sleep(0.01)
        print(tuple(os.get_terminal_size(1)))
    """)
    child = terminal(*work.command(PYTHON, job))
    child.expect_exact("[True, True, True] (80, 24)\r\r\n\r\n")
    child.setwinsize(50, 132)
    child.expect_exact("(132, 50)\r\n")


def test_pdb(work, terminal):
    job = work.script("answer = 6 * 7\nbreakpoint()\nprint('on')")
    child = terminal(*work.command(PYTHON, job))
    child.expect_exact("(Pdb) ")
    child.sendline("p answer")
    child.expect_exact("42\r\n(Pdb) ")
    child.sendline("continue")
    child.expect_exact("on\r\n")
    assert child.wait() == 0


def test_ctrl_c_ends_the_job_as_the_shell_would_report(work, terminal):
    child = terminal(*work.command(PYTHON, "-c", "import time; print('on'); time.sleep(60)"))
    child.expect_exact("on\r\n")
    child.sendintr()
    child.expect_exact("KeyboardInterrupt")
    child.expect_exact("killed by SIGINT")
    assert child.wait() == 130


def test_curses_reads_single_keys(work, terminal):
    job = work.script("""
        import curses
        def ask(screen):
            screen.addstr("press")
            return screen.getkey()
        print("got", curses.wrapper(ask))
    """)
    child = terminal(*work.command(PYTHON, job))
    child.expect_exact("press")
    child.send("q")
    child.expect_exact("got q")
    child.expect_exact("recorded in")
    assert child.getecho()


def test_ctrl_z_and_fg(work, terminal):
    job = work.script("print('asking')\nprint('heard', input())")
    shell = terminal("bash", "--norc")
    shell.sendline(f"{EBBLINE} run -- {PYTHON} {job}")
    shell.expect_exact("asking")
    shell.sendcontrol("z")
    shell.expect_exact("Stopped")
    shell.sendline("fg")
    time.sleep(0.3)
    shell.sendline("this")
    shell.expect_exact("heard this")
    shell.expect_exact("recorded in")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_unless_refused(work, terminal, program, no_color, coloured):
    child = terminal(*work.command(program("hard_stacks.cc")), NO_COLOR=no_color)
    assert ("\033[" in child.read()) == coloured
