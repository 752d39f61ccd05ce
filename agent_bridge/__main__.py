from agent_bridge.cli.main import main

main()
