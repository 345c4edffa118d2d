from tests.serve.conftest import recommender, shop  # noqa: F401
