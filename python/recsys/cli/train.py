"""`recsys train`."""

from recsys.settings.training import Algorithm, Engine


def train(
    *,
    model: Algorithm | None = None,
    engine: Engine | None = None,
    rank: int | None = None,
    iterations: int | None = None,
    regularization: float | None = None,
    seed: int | None = None,
    force: bool = False,
    json: bool = False,
) -> None:
    """Tune and train a model, and publish it. Defaults come from the `[training]` settings.

    Parameters
    ----------
    model
        als (the default) learns from any actions, als-explicit predicts ratings, item2vec learns
        from their order, and tags needs only the catalogue.
    engine
        spark trains als or als-explicit on the `spark_master` setting's cluster.
    rank
        The vectors' length.
    iterations
        Passes over the data.
    regularization
        The penalty on large vectors, for als and als-explicit.
    seed
        Seeds the starting vectors.
    force
        Make it live even if it is worse than the live model. Switching --model does so too.
    """
    given = {name: value for name, value in locals().items() if name not in ("force", "json")}
    flags = {name: value for name, value in given.items() if value is not None}

    import msgspec

    from recsys import commands
    from recsys.cli.output import show
    from recsys.settings import load
    from recsys.training import versions

    info = commands.train(force=force, **flags)
    version, _ = versions.versions(load())
    live = version == info.version
    outcome = f"Published {info.kind} model {info.version}."
    if not live:
        outcome = (
            f"Model {version} stays live. To switch anyway: recsys models rollback {info.version}"
        )
    result = msgspec.structs.asdict(info) | {"live": live}
    show(result, json, outcome, [info.parameters | info.metrics])
