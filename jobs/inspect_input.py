"""`ptem inspect`, for spark-submit. Named inspect.py, it would hide Python's own from every job here."""

from ptem_spark.cli.main import main

if __name__ == "__main__":
    main("inspect")
