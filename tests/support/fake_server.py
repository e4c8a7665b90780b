"""A server to launch. usage: python -m support.fake_server PORT PID_FILE [HABIT...]"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from support.mock import Mock


def note_pid(file):
    with Path(file).open("a") as pids:
        print(os.getpid(), file=pids)


def leave_a_stubborn_orphan(pid_file):
    """It ignores TERM, has a session of its own, and its parent is gone."""
    if os.fork():
        os.wait()
        return
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork():
        os._exit(0)
    note_pid(pid_file)
    time.sleep(300)
    os._exit(0)


def stalling(request):
    """Logs each id as vLLM does, and holds one reply up for two seconds."""
    sys.stdout.write(
        f"\033[32mINFO\033[0m Received request cmpl-{request.headers['x-request-id']}-0\n"
    )
    sys.stdout.flush()
    reply = request.plain(20, 2)
    if request.number == 4:
        threading.Timer(1, print, ["compiling a kernel"], {"flush": True}).start()
        reply.steps = [(at + 2000 * (n > 3), data) for n, (at, data) in enumerate(reply.steps)]
    return reply


def main(port, pid_file, *habits):
    def on_term(*_):
        print("got TERM", flush=True)
        os._exit(0)

    def answer(request):
        if "dies" in habits and request.number == 5:
            print("CUDA error: out of memory", flush=True)
            os._exit(7)
        if "stalls" in habits:
            return stalling(request)
        return request.plain(20, 2)

    note_pid(pid_file)
    if "orphan" in habits:
        leave_a_stubborn_orphan(pid_file)
    signal.signal(signal.SIGTERM, on_term)
    if "chatty" in habits:
        print(("x" * 99 + "\n") * 20000, flush=True)
    if "indiscreet" in habits:
        print(sys.argv, dict(os.environ), file=sys.stderr, flush=True)
    if "slow" in habits:
        time.sleep(1)
    Mock(answer, port=int(port))
    time.sleep(300)


if __name__ == "__main__":
    main(*sys.argv[1:])
