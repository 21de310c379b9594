"""`emservice fit`, run as a user runs it."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import emcore
from tests.support import forks
from tests.support.processes import EMSERVICE, environment, free_port, wait_for
from tests.support.samples import SLOW_OPTIONS, slow_table, tables, write_samples

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def folder(tmp_path):
    return write_samples(tmp_path)


@pytest.fixture
def fit(folder):
    def run(*words, stdin=None, **variables):
        if stdin is None:
            return forks.run(["fit", *words], folder, environment(**variables))
        command = [EMSERVICE, "fit", *words]
        return subprocess.run(
            command, cwd=folder, input=stdin, capture_output=True, text=True, env=environment(**variables)
        )

    return run


def test_json_is_the_engines_result_and_the_files_are_written(fit, folder):
    done = fit("customers.csv", "-k", "2", "--keep", "customer_id", "--json", "--predictions", "out.csv")
    expected = emcore.fit(
        tables()["customers"], model={"type": "gaussian", "components": 2}, keep=["customer_id"]
    )
    assert (json.loads(done.stdout), done.stderr, done.returncode) == (expected.to_dict(), "", 0)
    written = pd.read_csv(folder / "out.csv", dtype={"customer_id": str})
    assert list(written)[:4] == ["row", "customer_id", "component", "probability_0"]
    assert written["customer_id"].tolist() == tables()["customers"]["customer_id"].tolist()
    assert written["component"].tolist() == expected.predict(tables()["customers"]).component.tolist()


def test_the_summary_has_estimates_errors_candidates_and_warnings(fit):
    table = tables()["geyser"].rename(columns={"wait": "\x1b[2J[red]wait"}).assign(site="é")
    spreadsheet = "Geyser log\n\n" + table.to_csv(sep=";", decimal=",")
    printed = fit("-", "--components", "1-2", stdin=spreadsheet, PYTHONIOENCODING="ascii").stdout
    result = emcore.fit(
        table, model={"type": "gaussian", "components": [1, 2]}, standard_errors=True
    ).to_dict()
    mean, error = result["parameters"]["means"][0][0], result["standard_errors"]["means"][0][0]
    assert re.search(rf"mean duration +{mean:.4f} \({error:#.2g}\)", printed)
    assert re.search(rf"2 .*{result['bic']:.2f}.*chosen by BIC", printed)
    assert "Warning (ignored_columns)" in printed
    assert "[red]wait" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv -k 2", "absent.csv: No such file"),
        ("geyser.csv -k 2 --columns wiat", "Did you mean 'wait'"),
        ("geyser.csv -k 2 --plot fit.gif", "ends in .png"),
        ("geyser.csv -k 2 --predictions geyser.csv", "overwrite the data"),
        ("geyser.csv -k 2 --spec geyser.csv", "not valid JSON"),
        (f"geyser.csv -k 2 --url http://127.0.0.1:{free_port()}", "Cannot reach"),
    ],
    ids=["file", "column", "plot", "overwrite", "spec", "url"],
)
def test_an_error_is_one_line_and_a_failure_status(fit, words, message):
    done = fit(*words.split())
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert message in done.stderr
    assert done.returncode in (1, 2)


@pytest.mark.parametrize("remote", [False, True], ids=["here", "on a service"])
def test_the_command_says_how_it_read_the_file_and_takes_settings(fit, folder, server, remote):
    ids, regions = [f"+4917012345{n:02}" for n in range(60)], ["NA", "EMEA", "APAC"] * 20
    months = pd.date_range("2010-01-01", periods=60, freq="MS")
    columns = {"id": ids, "region": regions, "month": months.strftime("%d/%m/%Y")}
    table = pd.DataFrame(columns | {"ilość": tables()["geyser"]["duration"][:60]})
    (folder / "sales.csv").write_bytes(("Sales by month\n\n" + table.to_csv(index=False)).encode("cp1250"))
    words = [
        "sales.csv",
        "-k",
        "2",
        "--keep",
        "id,region",
        "--time",
        "month",
        *["--url", server.url] * remote,
    ]

    refused = fit(*words)
    assert (refused.stdout, refused.returncode) == ("", 2)
    assert "Set `date_order`" in refused.stderr
    printed = fit(*words, "--date-order", "dmy").stdout
    assert all(text in printed for text in ("mean ilość", "encoding 'cp1250'", "line 1 ", "'NA' in 20 of 60"))
    settings = ["--date-order", "dmy", "--missing", "", "--header", "3", "--footer", "0"]
    done = fit(*words, *settings, "--json", "--predictions", "out.parquet")
    assert json.loads(done.stdout)["observations"] == 60
    assert "Passed over line 1 " in done.stderr
    kept = pd.read_parquet(folder / "out.parquet")
    assert (kept["id"].tolist(), kept["region"].tolist()) == (ids, regions)


def test_the_summary_says_that_a_step_failed():
    result = emcore.fit(tables()["geyser"], model={"type": "gaussian", "components": 2}).to_dict()
    assert "FAILED" not in emcore.Fit.from_dict(result).summary()
    assert (
        "step FAILED"
        in emcore.Fit.from_dict(result | {"converged": False, "stop_reason": "failed_step"}).summary()
    )


def test_the_flags_follow_from_the_families(fit, folder):
    flags = fit("--help").stdout
    assert "One of lags" not in " ".join(flags.split())
    assert all(word in flags for word in ("gamma", "--trials", "binomial", "--no-intercept"))
    assert "Gamma mixture" in fit("geyser.csv", "-k", "2", "--type", "gamma", "--plot", "gamma.png").stdout
    words = ["--target", "returns", "--predictors", "spend", "--family", "binomial", "--trials", "40"]
    assert "logistic regressions" in fit("customers.csv", "-k", "1", *words, "--plot", "odds.png").stdout


def test_help_imports_nothing_heavy():
    code = "import sys, service.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "pyarrow", "pydantic", "httpx", "matplotlib", "numba"}


def test_a_service_gives_what_this_process_gives(fit, folder, start_server):
    url = start_server(api_keys="ann:a-long-enough-secret").url
    words = ["plant.csv", "-k", "2", "--target", "y", "--lags", "y=1,u=1", "--switching", "markov"]
    assert "--key" in fit(*words, "--url", url).stderr
    outputs = ["--predictions", "there.parquet", "--plot", "there.png"]
    there = fit(*words, *outputs, "--url", url, api_key="a-long-enough-secret")
    here = fit(*words, "--predictions", "here.parquet")
    assert "Markov-switching regression" in here.stdout
    assert (there.stdout, there.stderr) == (here.stdout, "")
    assert pd.read_parquet(folder / "there.parquet").equals(pd.read_parquet(folder / "here.parquet"))
    assert (folder / "there.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("remote", [False, True], ids=["here", "on a service"])
def test_a_terminal_shows_progress_and_ctrl_c_cancels(tmp_path, server, remote):
    slow_table().to_csv(tmp_path / "slow.csv", index=False)
    (tmp_path / "spec.json").write_text(json.dumps(SLOW_OPTIONS | {"name": "interrupted"}))
    command = [
        EMSERVICE,
        "fit",
        "slow.csv",
        "-k",
        "3",
        "--spec",
        "spec.json",
        *["--url", server.url] * remote,
    ]
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, cwd=tmp_path, stderr=terminal, env=environment(TERM="xterm")) as process:
        os.close(terminal)
        try:
            shown = b""
            while len(set(re.findall(rb"iteration (\d+), log-likelihood", shown))) < 2:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            while b"Canceled." not in shown:
                shown += os.read(screen, 4096)
            assert process.wait(30) == 130
        finally:
            process.kill()
            os.close(screen)
    if remote:
        wait_for(lambda: server.http.get("/v1/jobs?name=interrupted&status=canceled").json()["items"])


def test_the_manuals_commands_run(folder, server):
    text = (DOCS / "command-line.md").read_text()
    script = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace(
        "http://127.0.0.1:8000", server.url
    )
    variables = environment(PATH=f"{Path(EMSERVICE).parent}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run(
        ["bash", "-e", "-c", script], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert (done.stderr, done.returncode) == ("", 0)
    (shown,) = re.findall(r"```text\n(.*?)```", text, re.DOTALL)
    labels = [line.split("  ")[0] for line in shown.splitlines() if line[:1].islower()]
    assert labels
    assert all(f"\n{label}  " in done.stdout for label in labels)
    assert all(
        (folder / name).stat().st_size for name in re.findall(r"(?:--plot|--predictions) (\S+)", script)
    )
