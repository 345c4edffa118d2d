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
    json: bool = False,
) -> None:
    """Train a model on all history, and publish it. Defaults come from the `[training]` settings.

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
    """
    flags = {
        name: value for name, value in locals().items() if name != "json" and value is not None
    }

    import msgspec

    from recsys.cli.output import show
    from recsys.errors import InputError
    from recsys.jobs import train as job
    from recsys.settings import load
    from recsys.settings.training import Training

    settings = load()
    try:
        training = msgspec.convert(msgspec.structs.asdict(settings.training) | flags, Training)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("$.", "--")) from None
    info = job.train(msgspec.structs.replace(settings, training=training))
    show(
        info, json, f"Published {info.kind} model {info.version}.", [info.parameters | info.metrics]
    )
