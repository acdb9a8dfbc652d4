"""Runs command lines without the POSIX-only names, and with the restrictions that Windows puts on files.

`python -m tests.windows_restrictions JSON` takes a list of argument lists, and stops at the first that fails.
"""

import errno
import fcntl
import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import psutil

# These are the Linux builds, so they must be imported before anything is removed.
LIBRARIES = ("filelock", "gymnasium", "multiprocessing.connection", "subprocess", "torch", "torch.utils.tensorboard")
POSIX_MODULES = ("fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty")
POSIX_NAMES = {
    "os": (
        "O_DIRECTORY RTLD_GLOBAL RTLD_NOLOAD chown confstr fdatasync fork forkpty getloadavg getpgid "
        "getpgrp getpriority getsid killpg mkfifo nice posix_fadvise pread pwrite register_at_fork sched_getaffinity "
        "sched_setaffinity sched_yield setpgid setpgrp setpriority setsid statvfs sync sysconf uname wait wait4"
    ),
    "select": "POLLERR POLLHUP epoll poll",
    "signal": "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 alarm pthread_sigmask setitimer",
    "socket": "AF_UNIX",
    "time": "clock_gettime clock_gettime_ns",
}


def remove_posix_names():
    for name in LIBRARIES:
        importlib.import_module(name)
    for module_name, names in POSIX_NAMES.items():
        for name in names.split():
            delattr(importlib.import_module(module_name), name)
    sys.modules.update(dict.fromkeys(POSIX_MODULES))


def require_closed(path):
    """Raise `PermissionError` if this process has opened or mapped `path`, or a file under it."""
    path = Path(path).absolute()
    is_lock_probe = path.name.startswith(".filelock-probe")  # filelock has another backend for Windows.
    if path.is_relative_to(Path.cwd()) and not is_lock_probe:
        process = psutil.Process()
        for file in (*process.open_files(), *process.memory_maps()):
            if Path(file.path).is_relative_to(path):
                raise PermissionError(errno.EACCES, f"{file.path} is in use")


def check_open(path, *_arguments, **_options):
    if Path(path).is_dir() and Path(path).absolute().is_relative_to(Path.cwd()):
        raise PermissionError(errno.EACCES, f"{path} is a directory")


def check_fsync(descriptor):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "the file is not open for writing")


def check_replace(source, target):
    require_closed(source)
    require_closed(target)


def check_rename(source, target):
    require_closed(source)
    if Path(target).exists():
        raise FileExistsError(errno.EEXIST, f"{target} exists")


def add_check(function_name, check):
    function = getattr(os, function_name)

    def call_after_check(*arguments, **options):
        check(*arguments, **options)
        return function(*arguments, **options)

    setattr(os, function_name, call_after_check)


def restrict_files():
    shutil._rmtree_impl = shutil._rmtree_unsafe  # The other implementation opens directories.
    add_check("open", check_open)
    add_check("fsync", check_fsync)
    add_check("replace", check_replace)
    add_check("rename", check_rename)
    add_check("unlink", require_closed)


def main():
    remove_posix_names()
    restrict_files()
    import runner

    for argv in json.loads(sys.argv[1]):
        if status := runner.main(argv):
            sys.exit(status)


if __name__ == "__main__":
    main()
