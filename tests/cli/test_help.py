import re


def test_help_lists_every_command_and_each_has_its_own(site):
    commands = re.findall(r"^  (\w+)", site.recsys("--help").stdout, re.M)
    assert {"demo", "up", "import", "train", "recommend", "rebuild"} <= set(commands)
    for command in commands:
        assert f"recsys {command}" in site.recsys(command, "--help").stdout


def test_a_mistake_is_one_line_and_no_traceback(site):
    failed = site.recsys("status", check=False, redis_ulr="redis://127.0.0.1")
    assert failed.returncode == 1
    assert (
        failed.stderr == "error: unknown setting RECSYS_REDIS_ULR; did you mean RECSYS_REDIS_URL?\n"
    )
