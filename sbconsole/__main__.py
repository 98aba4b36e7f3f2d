from sbconsole.cli.main import main

main()
