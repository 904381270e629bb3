from sandhost.cli import main

main()
