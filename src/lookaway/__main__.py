from lookaway.cli import main

main()
