"""The tunnels that let peers on other networks reach the host's relay. `table` lists the providers."""
