"""Commands that need no cluster."""

import click


@click.command()
def crd() -> None:
    """Print the CustomResourceDefinitions."""
    import yaml

    from mpiflow.job.crd import definitions

    click.echo(yaml.safe_dump_all(definitions(), sort_keys=False), nl=False)
