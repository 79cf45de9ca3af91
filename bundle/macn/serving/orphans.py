"""Work that a server starts in a process of its own must not outlive the server."""

import os
import threading
import time


def end_with_parent() -> None:
    """End this process soon after the one that started it is gone, even if that one was killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
