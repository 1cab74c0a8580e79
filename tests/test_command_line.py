import subprocess


def test_help_lists_the_commands_and_each_has_an_example(glowplug):
    overview = subprocess.run([glowplug, "--help"], capture_output=True, text=True, check=True).stdout
    listing = overview.split("SUBCOMMANDS:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines() if not line.startswith("   ")]
    assert "run" in names
    for name in names:
        page = subprocess.run([glowplug, name, "--help"], capture_output=True, text=True, check=True).stdout
        assert f"glowplug {name}" in page.split("Example:")[1]
