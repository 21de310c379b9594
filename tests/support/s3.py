"""A mock of S3 on loopback. Its URLs state endpoint, region and credentials, so that none is looked up."""

import os
import secrets
import sys
from pathlib import Path

import httpx

from tests.support.processes import Process, free_port


class MockS3(Process):
    def __init__(self, folder: Path) -> None:
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # here, and in every process that a test starts
        self.port = free_port()
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False, verify=False)
        super().__init__([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", self.port], folder)
        self.wait_until(lambda: self.http.put("/bucket").is_success)

    def new_url(self) -> str:
        """Of an empty prefix."""
        options = f"endpoint_override=127.0.0.1:{self.port}&scheme=http&region=us-east-1"
        return f"s3://dummy:hush@bucket/{secrets.token_hex(4)}?{options}"
