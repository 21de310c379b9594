"""Importing this loads the service and the kernels. The template of `forks.py` does so."""

import service.app
import service.cli.main
import service.cli.serve  # noqa: F401
from worker.warm import warm_up

warm_up()
