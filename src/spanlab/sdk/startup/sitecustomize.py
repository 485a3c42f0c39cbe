"""Python runs this at start-up when `spanlab run` or `spanlab doctor` has put this folder on PYTHONPATH.

The interpreter may be any that the command starts, so nothing is assumed of its version or its packages.
"""

import os
import sys


def _start() -> None:
    helpers = tuple(f"from multiprocessing.{name} import" for name in ("spawn", "forkserver", "resource_tracker"))
    if any(helper in word for word in getattr(sys, "orig_argv", ()) for helper in helpers):
        return  # one of multiprocessing's workers or helpers, which get their settings from their parent
    try:
        from spanlab.sdk.launching import start_program

        start_program()
    except Exception as error:
        advice = " Install spanlab in that environment." if isinstance(error, ModuleNotFoundError) else ""
        sys.stderr.write(f"spanlab: {sys.executable} is not traced: {error}.{advice}\n")


def _run_the_hidden_one() -> None:
    """This module stands in front of any sitecustomize that the environment has."""
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [folder for folder in sys.path if folder != here]
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    try:
        _run_the_hidden_one()
    finally:
        _start()
