from evalgap.cli.main import main

main()
