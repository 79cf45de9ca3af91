from macn.cli import main

main()
