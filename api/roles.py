"""The roles that a worker can take. A new one is a line here; it is imported only when used."""

ROLES = {
    "intake": "vetoline.streams.kafka.roles.intake:Intake",
    "assembler": "vetoline.streams.kafka.roles.assembler:AssemblerRole",
    "checks": "vetoline.streams.kafka.roles.checks:Checks",
    "judges": "vetoline.streams.kafka.roles.judges:Judges",
    "resolver": "vetoline.streams.kafka.roles.resolver:ResolverRole",
    "monitor": "vetoline.quality.monitor.role:Monitor",
    "sinks": "vetoline.review.sinks.role:SinkRole",
}
