from ptem_spark.cli.main import main

main()
