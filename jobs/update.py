"""`ptem update`, for spark-submit."""

from ptem_spark.cli.main import main

if __name__ == "__main__":
    main("update")
