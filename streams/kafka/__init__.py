"""The stages as Faust agents, and all else that talks to a broker."""
