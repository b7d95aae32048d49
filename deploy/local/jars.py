"""Apache Kafka's own jars, resolved by Maven."""

import os
from pathlib import Path

from deploy.local import programs
from deploy.local.cache import cached

KAFKA_VERSION = "4.4.0"

_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
# Kafka logs through SLF4J 1.7, and prints nothing without a binding.
_POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>turnwatch</groupId>
  <artifactId>local-kafka</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def kafka_classpath() -> str:
    return str(cached(f"kafka-{KAFKA_VERSION}", _download) / "libs" / "*")


def _download(folder: Path) -> None:
    (folder / "pom.xml").write_text(_POM)
    options = ["--batch-mode", "--quiet", "--strict-checksums", "--update-snapshots"]
    programs.run(
        f"Fetching Kafka {KAFKA_VERSION} with Maven",
        [programs.maven(), *options, _COPY_GOAL, "-DincludeScope=runtime", "-DoutputDirectory=libs"],
        cwd=folder,
        env={**os.environ, "JAVA_HOME": str(programs.java_home())},
    )
