from cachewatch.cli.main import main

main()
