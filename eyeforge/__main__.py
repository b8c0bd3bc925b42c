from eyeforge.cli import main

main()
