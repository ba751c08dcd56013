from noskew.cli.main import main

main()
