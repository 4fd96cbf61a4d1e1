from divcore.cli import main

main()
