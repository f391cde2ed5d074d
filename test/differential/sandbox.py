"""An object in a process of its own, so that an abort or a hang is only one more failure."""

import multiprocessing
import signal

# Children are forks of a server that has done the imports, and has started no threads.
CONTEXT = multiprocessing.get_context("forkserver")


class Failure(Exception):
    """Its arguments are "error", "crash" or "hang", and a detail."""


def serve(connection, make):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    target = make()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(getattr(target, method)(*arguments))
        except Exception as cause:
            connection.send(Failure("error", f"{type(cause).__name__}: {str(cause)[:400]}"))


class Sandbox:
    """Holds `make()`. After `close`, a crash or a hang, the next call gets a new one."""

    def __init__(self, make, seconds):
        self.make, self.seconds, self.process = make, seconds, None

    def call(self, method, *arguments):
        if not self.process:
            self.connection, far_end = CONTEXT.Pipe()
            self.process = CONTEXT.Process(target=serve, args=(far_end, self.make), daemon=True)
            self.process.start()
            far_end.close()
        self.connection.send((method, arguments))
        if not self.connection.poll(self.seconds):
            self.close()
            raise Failure("hang", f"over {self.seconds} s")
        try:
            answer = self.connection.recv()
        except EOFError:
            self.process.join()
            status = self.process.exitcode
            self.close()
            cause = signal.Signals(-status).name if status < 0 else f"status {status}"
            raise Failure("crash", cause) from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None
