import json

import click

from ..file_schemas import graders_schema, policy_schema


@click.command()
@click.argument("kind", type=click.Choice(["graders", "policy"]))
def schema(kind: str) -> None:
    """Print the JSON Schema of a graders or policy file, with which editors complete it.

    \b
    Example:
      vetoline schema policy > policy.schema.json
    """
    click.echo(json.dumps(graders_schema() if kind == "graders" else policy_schema(), indent=2))
