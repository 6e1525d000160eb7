from ialg_tui.cli import main

main()
