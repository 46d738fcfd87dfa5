"""Runs grpc/rust/examples/benchmark.rs, and shows its figures without the client's log."""

import os
import sys

from harness.clients import execute
from harness.process import new_home
from suites.grpc import add_hardware_address

if __name__ == "__main__":
    add_hardware_address()
    status, output = execute(new_home("grpc-benchmark"), [os.environ["GRPC_BENCHMARK"]], {})
    if status != 0:
        sys.exit(f"the benchmark exited {status}:\n{output[-4000:]}")
    print(*(line for line in output.splitlines() if " median " in line), sep="\n")
