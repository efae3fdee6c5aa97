"""Gives Spark and Arrow the same S3 endpoint and keys, whichever of them was told."""

import os

from ptem_spark.settings import Execution

S3A = "spark.hadoop.fs.s3a"
VARIABLES = {
    f"{S3A}.endpoint": "AWS_ENDPOINT_URL",
    f"{S3A}.endpoint.region": "AWS_DEFAULT_REGION",
    f"{S3A}.access.key": "AWS_ACCESS_KEY_ID",
    f"{S3A}.secret.key": "AWS_SECRET_ACCESS_KEY",
    f"{S3A}.session.token": "AWS_SESSION_TOKEN",
}


def _submitted_settings() -> dict[str, str]:
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        return {}
    from pyspark import SparkConf

    from ptem_spark.spark import private

    private.attach()
    return dict(SparkConf().getAll())


def with_shared_access(execution: Execution) -> Execution:
    """Also sets this process's environment, which Arrow reads."""
    settings = _submitted_settings() | execution.spark_settings
    added = {}
    for setting, variable in VARIABLES.items():
        if value := settings.get(setting):
            if variable == "AWS_ENDPOINT_URL" and "://" not in value:
                is_plain = settings.get(f"{S3A}.connection.ssl.enabled") == "false"
                value = f"{'http' if is_plain else 'https'}://{value}"
            os.environ[variable] = added[f"spark.executorEnv.{variable}"] = value
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        added |= {
            "spark.executorEnv.AWS_ENDPOINT_URL": endpoint,
            f"{S3A}.endpoint": endpoint,
            f"{S3A}.path.style.access": "true",
        }
    extra = (f"{key}={value}" for key, value in added.items() if key not in settings)
    return execution.model_copy(update={"conf": (*extra, *execution.conf)})
