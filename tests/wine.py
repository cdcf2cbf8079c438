"""Workarounds for Wine, which runs the Windows tests on Linux."""

import asyncio
import ctypes
import sys

IS_WINE = sys.platform == "win32" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
POLL_SECONDS = 0.2


def disable_unsupported_calls():
    """Avoid the system calls that fail in Wine 8."""
    if IS_WINE:
        # CopyFile2 aborts. Without that function, `shutil` falls back to a portable copy.
        vars(sys.modules["_winapi"]).pop("CopyFile2", None)
        asyncio.set_event_loop_policy(create_polling_policy())


def create_polling_policy():
    """Return a policy whose event loops wake periodically. Wine can lose the wake-up that zarr's threads send."""

    def schedule_poll(loop):
        loop.call_later(POLL_SECONDS, schedule_poll, loop)

    class PollingPolicy(asyncio.DefaultEventLoopPolicy):
        def new_event_loop(self):
            loop = super().new_event_loop()
            schedule_poll(loop)
            return loop

    return PollingPolicy()
