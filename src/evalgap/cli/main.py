"""The entry point, which alone decides the exit status of a run that goes wrong."""

import gc
import io
import sys
import traceback

BAD_INPUT = 2
# Statuses 0 and 1 are verdicts, so no accident may end with Python's usual 1.
INTERNAL_ERROR = 70


def main() -> None:
    try:
        status = _run()
    except KeyboardInterrupt:
        status = 130
    except BaseException:
        traceback.print_exc()
        print("evalgap met an internal error. This is not a verdict.", file=sys.stderr)
        status = INTERNAL_ERROR
    # Nothing is gained by collecting garbage on the way out.
    gc.freeze()
    sys.exit(status)


def _run() -> int:
    # Imports make many objects and no garbage, so frequent collections would be wasted.
    gc.set_threshold(100_000)
    from evalgap.cli.app import app
    from evalgap.cli.options import Verdict
    from evalgap.errors import InputError, printable

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the terminal lacks must not cost the verdict.
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="evalgap")
    except InputError as error:
        print(printable(f"evalgap: {error}"), file=sys.stderr)
        return BAD_INPUT
    except Verdict as verdict:
        return verdict.status
    except SystemExit as stop:
        # Typer ends with 1 after a broken pipe or an abort.
        return stop.code if isinstance(stop.code, int) and stop.code != 1 else INTERNAL_ERROR
    return 0
