from vftui.cli.main import main

main()
