"""Becomes a peer's JVM: `launch CLASS_PATH MAIN_CLASS [ARGUMENT]...`. `run` starts it inside the namespace."""

import os
import sys
from pathlib import Path

from harness.jvm import java_command

# The collector with the best throughput, and a heap that neither grows nor faults.
FASTEST = ("-XX:+UseParallelGC", "-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch")
CHRONICLE = (
    "-Dchronicle.analytics.disable=true",
    "-Dchronicle.announcer.disable=true",
    "-Dslf4j.internal.verbosity=ERROR",
    *(
        f"--add-opens=java.base/{package}=ALL-UNNAMED"
        for package in ("java.io", "java.lang", "java.lang.reflect", "java.util", "sun.nio.ch")
    ),
)

os.execvp("java", [*java_command(Path.home(), sys.argv[1], *FASTEST, *CHRONICLE), *sys.argv[2:]])
