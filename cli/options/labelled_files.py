"""The option that `calibrate` and `compare` share."""

import click

ignore_label_option = click.option(
    "--ignore-label",
    "ignored",
    multiple=True,
    metavar="NAME",
    envvar="VETOLINE_IGNORE_LABEL",
    help="Pass over the labels of this name. May be repeated.",
)
