"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.fit import FitCommand, fit
from service.cli.predict import predict

if TYPE_CHECKING:
    from worker.jobs.settings import Settings

app = typer.Typer(
    help="Expectation-Maximization as a REST service. Settings are EMSERVICE_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Host = Annotated[str, typer.Option(help="Any address but loopback needs EMSERVICE_API_KEYS.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
Concurrency = Annotated[
    int | None,
    typer.Option(
        min=1, max=1024, help="Jobs at once in each lane, short and long. Default: the cores, up to 8."
    ),
]


@contextmanager
def _configured() -> Iterator["Settings"]:
    """The settings, with logging set up. A process that cannot start says why in one line."""
    from worker import logs
    from worker.jobs.errors import StartupError
    from worker.jobs.settings import load_settings

    try:
        settings = load_settings()
        logs.configure(settings.log_level)
        yield settings
    except StartupError as error:
        typer.echo(f"emservice: {error}", err=True)
        raise typer.Exit(1) from None


@app.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Concurrency = None,
    data_dir: Annotated[
        Path | None,
        typer.Option(help="For the private Redis and the datasets. Default: EMSERVICE_DATA_DIR."),
    ] = None,
    example: Annotated[
        bool, typer.Option("--example", help="Fit the bundled example if the store is empty, and print it.")
    ] = False,
) -> None:
    """Run the API, workers and a private Redis, until Ctrl-C."""
    with _configured() as settings:
        from service.cli.serve import run_all

        run_all(settings, host, port, workers, data_dir or settings.data_dir, example)


@app.command()
def api(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API alone, on the Redis at EMSERVICE_REDIS_URL."""
    with _configured() as settings:
        from service.app import run_api

        run_api(settings, host, port)


@app.command()
def worker(
    concurrency: Concurrency = None,
    check: Annotated[
        bool, typer.Option("--check", help="Start nothing. Exit with 0 if a worker on this host is up.")
    ] = False,
) -> None:
    """Run a worker alone, on the Redis at EMSERVICE_REDIS_URL."""
    with _configured() as settings:
        if check:
            from worker.health import check_worker

            check_worker(settings)
        else:
            from worker.app import run_worker

            run_worker(settings, concurrency)


app.command(cls=FitCommand)(fit)
app.command()(predict)
