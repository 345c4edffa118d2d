"""Server programs from conda-forge, installed once into the user's cache folder."""

from platformdirs import user_cache_path

from recsys.store.local.binary import install_package


def program(package, version, name):
    prefix = user_cache_path("recsys") / f"{package}-{version}"
    return install_package(f"{package}=={version}", prefix) / name
