#!/usr/bin/env bash
# Checks the Spark recipe of docs/archive.md against the API. It needs Java 17, and micromamba unless SPARK_ENV has pyspark.
set -euo pipefail
cd "$(dirname "$0")/.."
environment=${SPARK_ENV:-$PWD/.tidemark/spark}
[ -x "$environment/bin/pyspark" ] || micromamba create -y -p "$environment" -c conda-forge pyspark
PYSPARK_PYTHON="$environment/bin/python" SPARK_LOCAL_IP=127.0.0.1 npm exec -- vitest run --project node test/cli/archive.slow.test.ts
