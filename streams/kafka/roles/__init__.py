"""The roles that a worker can take. A new one is a module and a line here."""

ROLES = {
    "intake": "intake:Intake",
    "checks": "checks:Checks",
    "judges": "judges:Judges",
    "resolver": "resolver:Resolving",
    "monitor": "monitor:Monitor",
    "sinks": "sinks:Feeding",
}
