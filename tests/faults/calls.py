"""Holds a process tree at each system call that changes something, by seccomp's user notification."""

import ctypes
import os
from dataclasses import dataclass

ALLOW, NOTIFY, MASKED_EQUAL, CONTINUE, AT_FDCWD = 0x7FFF0000, 0x7FC00000, 7, 1, -100
# The argument that holds a descriptor, and the one that holds a path from there, for what each call changes.
BY_DESCRIPTOR = "write writev pwrite64 fsync fdatasync syncfs ftruncate fallocate fchmod sendto sendfile"
TARGETS: dict[str, tuple[int | None, int | None]] = {
    **dict.fromkeys(BY_DESCRIPTOR.split(), (0, None)),
    **dict.fromkeys(["mkdir", "rmdir", "unlink", "chmod", "open"], (None, 0)),
    **dict.fromkeys(["rename", "link", "symlink"], (None, 1)),
    **dict.fromkeys(["mkdirat", "unlinkat", "fchmodat", "openat"], (0, 1)),
    **dict.fromkeys(["renameat", "renameat2", "linkat"], (2, 3)),
    "symlinkat": (1, 2),
    "copy_file_range": (2, None),
}
# These count only when they create a file.
FLAGS_AT = {"open": 1, "openat": 2}

library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
U32, U64 = ctypes.c_uint32, ctypes.c_uint64


class Comparison(ctypes.Structure):
    _fields_ = (("argument", U32), ("operator", U32), ("mask", U64), ("value", U64))


class Notice(ctypes.Structure):
    _fields_ = (
        *(("id", U64), ("thread", U32), ("flags", U32)),
        *(("number", ctypes.c_int), ("architecture", U32), ("address", U64), ("arguments", U64 * 6)),
    )


class Answer(ctypes.Structure):
    _fields_ = (("id", U64), ("value", ctypes.c_int64), ("error", ctypes.c_int32), ("flags", U32))


# A call that this architecture lacks has a negative number.
NAMES = {number: name for name in TARGETS if (number := library.seccomp_syscall_resolve_name(name.encode())) >= 0}


@dataclass
class Call:
    id: int
    thread: int
    name: str
    # A path, or `socket:[N]` and the like. It is empty for a call from inside a sandbox.
    target: str


def hold_my_calls() -> int:
    """Applies to this process and all that it starts. The descriptor hangs up when the last of them has ended."""
    rules = ctypes.c_void_p(library.seccomp_init(ALLOW))
    for number, name in NAMES.items():
        if name in FLAGS_AT:
            for flag in (os.O_CREAT, os.O_TMPFILE):
                creates = Comparison(FLAGS_AT[name], MASKED_EQUAL, flag, flag)
                assert library.seccomp_rule_add_array(rules, NOTIFY, number, 1, ctypes.byref(creates)) == 0
        else:
            assert library.seccomp_rule_add_array(rules, NOTIFY, number, 0, None) == 0
    assert library.seccomp_load(rules) == 0
    return int(library.seccomp_notify_fd(rules))


def receive(listener: int) -> Call | None:
    """Nothing if the caller has died meanwhile."""
    notice = Notice()
    library.seccomp_api_get()
    if library.seccomp_notify_receive(listener, ctypes.byref(notice)) != 0:
        return None
    name = NAMES[notice.number]
    try:
        target = target_of(f"/proc/{notice.thread}", name, notice.arguments)
    except OSError:
        target = ""
    return Call(notice.id, notice.thread, name, target)


def answer(listener: int, call: Call, error: int = 0) -> None:
    """Lets the call go ahead, or fails it."""
    library.seccomp_notify_respond(listener, ctypes.byref(Answer(call.id, 0, -error, 0 if error else CONTINUE)))


def target_of(process: str, name: str, arguments: "ctypes.Array[ctypes.c_uint64]") -> str:
    if os.readlink(f"{process}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
        return ""
    descriptor_at, path_at = TARGETS[name]
    descriptor = AT_FDCWD if descriptor_at is None else ctypes.c_int(arguments[descriptor_at]).value
    base = os.readlink(f"{process}/cwd" if descriptor == AT_FDCWD else f"{process}/fd/{descriptor}")
    if path_at is None:
        return base
    with open(f"{process}/mem", "rb", buffering=0) as memory:
        path = os.pread(memory.fileno(), 1024, arguments[path_at]).partition(b"\0")[0]
    return os.path.normpath(os.path.join(base, os.fsdecode(path)))
