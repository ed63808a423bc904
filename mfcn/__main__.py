from mfcn.cli import main

main()
