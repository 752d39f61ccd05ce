from agent_bridge.cli.entry import main

main()
