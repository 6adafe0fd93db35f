from relgate.cli.main import main

main()
