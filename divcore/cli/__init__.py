"""The `divcore` command. Its modules import the rest of divcore on use, so that `--help` answers at once."""

import atexit
import errno
import gc
import sys

from divcore.errors import InputError


def main() -> None:
    """Exit with 0 on success, 2 on bad input and 1 on anything else."""
    # Looking for garbage among the libraries' objects is slow, both as they load and at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from divcore.cli.app import app

    arguments = sys.argv[1:]
    split = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        app(arguments[:split], prog_name="divcore", obj=arguments[split + 1 :])
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EROFS) and error.filename:
            cause = "it is read-only, or not yours to use. Change its permissions, or choose another place."
            print(f"Error: Cannot use {error.filename}: {cause}", file=sys.stderr)
            sys.exit(2)
        print(f"Error: {error}. Finished work is kept; the same command resumes.", file=sys.stderr)
        sys.exit(1)
