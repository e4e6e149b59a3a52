from simplerobust.cli.app import main

main()
